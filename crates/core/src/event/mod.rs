//! The vocabulary of the journals. `schemas/` is generated from these types.
//!
//! [`Event`]s make up an episode's journal, [`SampleEvent`]s an imported sample's, and [`RunEvent`]s
//! `run.jsonl`. Each is a line's `kind` and `data`.

/// Defines an enum of events, each variant with its `kind` and the type of its `data`.
macro_rules! vocabulary {
    ($(#[$doc:meta])* $name:ident { $($kind:literal => $variant:ident,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, serde::Serialize, schemars::JsonSchema)]
        #[serde(tag = "kind", content = "data")]
        pub enum $name {
            $(#[doc = concat!("`", $kind, "`")] #[serde(rename = $kind)] $variant($variant),)*
        }

        impl $name {
            /// The line's `kind`.
            pub fn kind(&self) -> &'static str {
                match self { $(Self::$variant(_) => $kind,)* }
            }

            /// Reads a line's `data`. A kind that this program doesn't know is `None`.
            pub fn decode(kind: &str, data: &[u8]) -> Option<serde_json::Result<Self>> {
                match kind {
                    $($kind => Some(serde_json::from_slice(data).map(Self::$variant)),)*
                    _ => None,
                }
            }
        }

        impl crate::event::Journaled for $name {
            fn line_kind(&self) -> &'static str {
                self.kind()
            }

            fn write_data(&self, out: &mut Vec<u8>) {
                match self { $(Self::$variant(data) => crate::json::write(out, data),)* }
            }
        }

        $(impl From<$variant> for $name {
            fn from(data: $variant) -> Self {
                Self::$variant(data)
            }
        })*
    };
}

/// Defines an enum of plain words that prints as it is serialized.
#[doc(hidden)]
#[macro_export]
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$vdoc:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        pub enum $name {
            $($(#[$vdoc])* #[serde(rename = $word)] $variant,)*
        }

        impl $name {
            /// The word in journals and in JSON output.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $word,)* }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}

/// An event of any journal, as a line holds it.
pub trait Journaled {
    /// The line's `kind`.
    fn line_kind(&self) -> &'static str;

    /// Appends the line's `data`.
    fn write_data(&self, out: &mut Vec<u8>);
}

mod books;
mod budget;
mod dialect;
mod environment;
mod episode;
mod generation;
mod request;
mod revision;
mod run;
mod sample;
mod test_report;
mod tool;

pub use books::*;
pub use budget::*;
pub use dialect::*;
pub use environment::*;
pub use episode::*;
pub use generation::*;
pub use request::*;
pub use revision::*;
pub use run::*;
pub use sample::*;
pub use test_report::*;
pub use tool::*;
