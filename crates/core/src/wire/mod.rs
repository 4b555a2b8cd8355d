//! Requests and responses, under today's rules.
//!
//! | File | Job |
//! |---|---|
//! | `request`, `response` | What is the same in every API |
//! | `openai_chat`, `openai_responses`, `anthropic` | The shapes of one API |
//! | `pictures` | A picture's part in each API, and its stand-in in the journal |
//! | `stream` | Putting a streamed reply together |
//! | `providers/` | One provider's address, its fields, and its words for what went wrong |
//! | `blame` | Whose doing an error or a stop was |
//! | `caps` | Fitting a cap to what the server takes |
//! | `dropped` | Noticing input that the server left out |
//! | `outside/` | Requests that an outside program wrote |
//!
//! How a response is read is part of the rules. Texts that end up in events are therefore our own or the provider's,
//! and never a library's error message.

mod anthropic;
mod blame;
mod body;
mod builder;
pub mod caps;
mod complaint;
pub mod dropped;
mod openai_chat;
mod openai_responses;
pub mod outside;
mod parsed;
mod pictures;
pub mod providers;
mod reading;
mod request;
mod response;
mod stream;

pub use body::ADJUSTABLE_FIELDS;
pub use builder::ChatReply;
pub use complaint::Complaint;
pub use parsed::split_thought;
pub use pictures::{Gallery, Weight};
pub(crate) use reading::Receipt;
pub use reading::{Failure, Reader, Reading, Reply, Stop, Trouble};
pub use request::{
    Offer, Tail, adjustable_fields, cap_field, offered_names, seed_field, write_head, write_messages, write_tail,
};
pub use response::read;
pub use stream::{assemble, is_stream};

#[cfg(test)]
mod tests;
