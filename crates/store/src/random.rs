//! Random values from the operating system.

use sealrun_core::journal::{RunId, Salt};

pub fn run_id() -> RunId {
    RunId::from_bytes(bytes())
}

pub fn salt() -> Salt {
    Salt::from_bytes(bytes())
}

pub(crate) fn bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system gives random bytes");
    bytes
}
