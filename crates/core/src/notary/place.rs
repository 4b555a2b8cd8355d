//! Where in its run a call belongs. The client says so before it sees the reply.

use std::{borrow::Cow, fmt};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::{journal::Salt, plan::CellId};

/// Where in its run a call belongs. Within a cell, a later call compares greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Place {
    /// Written `<cell>.<attempt>.<call>.<try>`.
    Episode {
        /// The cell.
        cell: CellId,
        /// Which attempt at it.
        attempt: u32,
        /// The call's number in that attempt.
        call: u64,
        /// Which try. It is 1 for an outside program's request.
        r#try: u64,
    },
    /// Written `probe.<salt>`, with the salt of its `probe_started`.
    Probe(Salt),
    /// Written `check`: a request for one token, which tells whether a conversation fits. No journal has it.
    Check,
}

impl Place {
    /// Reads the one spelling.
    pub fn parse(text: &str) -> Option<Self> {
        let place = match Vec::from_iter(text.splitn(4, '.'))[..] {
            ["check"] => Self::Check,
            ["probe", salt] => Self::Probe(Salt::parse(salt)?),
            [cell, attempt, call, r#try] => Self::Episode {
                cell: CellId::parse(cell)?,
                attempt: attempt.parse().ok()?,
                call: call.parse().ok()?,
                r#try: r#try.parse().ok()?,
            },
            _ => return None,
        };
        (place.to_string() == text).then_some(place)
    }

    /// Its cell, if it is an episode's.
    pub fn cell(&self) -> Option<CellId> {
        if let Self::Episode { cell, .. } = self { Some(*cell) } else { None }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Episode { cell, attempt, call, r#try } => write!(f, "{cell}.{attempt}.{call}.{}", r#try),
            Self::Probe(salt) => write!(f, "probe.{salt}"),
            Self::Check => f.write_str("check"),
        }
    }
}

impl TryFrom<String> for Place {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("this is no place of a call")
    }
}

impl From<Place> for String {
    fn from(place: Place) -> Self {
        place.to_string()
    }
}

impl JsonSchema for Place {
    fn schema_name() -> Cow<'static, str> {
        "CallPlace".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "pattern": r"^(check|probe\.[0-9a-f]{32}|[0-9a-f]+(\.[0-9]+){3})$"})
    }
}
