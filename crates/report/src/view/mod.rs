//! The viewer: one page, which carries its data along, gets them from a server on loopback, or computes them itself.
//!
//! ```text
//! snapshot    one verification of the run, and what each address gives of it
//! unverified  what is shown of bytes that were not checked, or that failed
//! page        the assets as one HTML file
//! ```
//!
//! The page puts every text of a run into text nodes. Its content security policy allows only its own
//! script and style, so markup that did get through could still do nothing.

pub mod page;
pub mod snapshot;
pub mod unverified;
