//! An episode as a pure state machine: no clock, network, disk or randomness.
//!
//! A driver asks the [`Machine`] for its [`Effect`], makes the machine's events durable, carries
//! the effect out, and feeds back an [`Input`]. Each input becomes exactly one event, followed by
//! the events that it causes. A journal therefore holds its own inputs, and [`Retrace`] checks it
//! by feeding them to a fresh machine: there is no second implementation of the rules.

mod aside;
mod calls;
mod compaction;
mod conversation;
mod dismissal;
mod ending;
mod fork;
mod generation;
mod host;
mod intervention;
mod io;
mod known;
mod machine;
mod parts;
mod preparation;
mod program;
mod recording;
mod reply;
mod retrace;
mod reuse;
mod scoring;
mod state;
mod texts;
mod trail;
mod transitions;
mod unexplained;
mod user;
mod work;

pub use crate::score::verdict::ScorerRun;
pub use conversation::Request;
pub use dismissal::BLANK;
pub use fork::NewTexts;
pub use host::{Admission, REPORT};
pub use io::{Effect, Input, Unexpected};
pub use known::{Known, Prefix};
pub use machine::Machine;
pub use parts::Outgoing;
pub use preparation::all_tools;
pub use recording::{Recorded, Recording};
pub use retrace::{Mismatch, Retrace};
pub use scoring::SCORING_TRIES;
pub use texts::{denial, result as result_text, without_clock};
pub use trail::Trail;
pub use user::USER_TRIES;
pub use work::{Rival, Sequel, Unscored, Work};

#[cfg(test)]
mod tests;
