//! What the fuzz targets do with an input. They use only the public API, and fail on a panic, a hang, too much memory, or
//! a broken promise.

pub mod evidence;
pub mod files;
mod forge;
pub mod machine;
#[path = "../../tests/it/support/merkle.rs"]
mod merkle;
#[path = "../../tests/it/support/moves.rs"]
pub mod moves;
pub mod mutate;
pub mod notary;

/// Defines a target, with the mutator that knows JSON.
#[macro_export]
macro_rules! target {
    (|$bytes:ident| $body:expr) => {
        libfuzzer_sys::fuzz_target!(|$bytes: &[u8]| $body);
        libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
            $crate::mutate::mutate(data, size, most, seed)
        });
    };
}

/// The first line, and the rest.
fn first_line(bytes: &[u8]) -> (&[u8], &[u8]) {
    bytes.iter().position(|&byte| byte == b'\n').map_or((bytes, &[]), |end| (&bytes[..end], &bytes[end + 1..]))
}

fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(<sha2::Sha256 as sha2::Digest>::digest(bytes))
}
