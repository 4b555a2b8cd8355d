//! The version of the rules that evidence was made by.

use std::{borrow::Cow, fmt};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// A version of the rules: how requests are written, how replies and logs are read, and how answers are scored.
///
/// A run keeps the version that it began with. A released version never changes, so a correction is a new one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "u32", try_from = "u32")]
#[non_exhaustive]
pub enum Rules {
    /// The rules of the first release.
    V1,
    /// The rules of new runs.
    #[default]
    V2,
}

impl Rules {
    /// The version of new runs.
    pub const CURRENT: Self = Self::V2;
    /// Every version, the oldest first.
    pub const ALL: [Self; 2] = [Self::V1, Self::V2];

    /// The version of a plan or a run that names none.
    pub(crate) fn unnamed() -> Self {
        Self::V1
    }

    pub(crate) fn is_unnamed(&self) -> bool {
        *self == Self::unnamed()
    }
}

impl From<Rules> for u32 {
    fn from(rules: Rules) -> Self {
        match rules {
            Rules::V1 => 1,
            Rules::V2 => 2,
        }
    }
}

impl TryFrom<u32> for Rules {
    type Error = String;

    fn try_from(number: u32) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|&rules| u32::from(rules) == number);
        known.ok_or_else(|| format!("rules version {number} is unknown"))
    }
}

impl fmt::Display for Rules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        u32::from(*self).fmt(f)
    }
}

impl JsonSchema for Rules {
    fn schema_name() -> Cow<'static, str> {
        "Rules".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"description": "A version of the rules.", "type": "integer", "enum": Self::ALL})
    }
}
