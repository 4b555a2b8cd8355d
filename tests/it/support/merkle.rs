//! The RFC 6962 root, written from the format's description. The fuzz targets use this file too.

use sha2::{Digest, Sha256};

pub fn root(lines: &[String]) -> Vec<u8> {
    let bytes = match lines {
        [leaf] => [&[0], leaf.as_bytes()].concat(),
        _ => {
            let (left, right) = lines.split_at(lines.len().next_power_of_two() / 2);
            [vec![1], root(left), root(right)].concat()
        }
    };
    Sha256::digest(bytes).to_vec()
}
