//! The RFC 6962 Merkle tree over the lines of `run.jsonl`.

use super::Digest;

/// A tree that grows by one leaf at a time and keeps only its right edge.
#[derive(Debug, Clone, Default)]
pub struct Tree {
    size: u64,
    /// The roots of the perfect subtrees, largest first: one for each bit set in `size`.
    peaks: Vec<Digest>,
}

impl Tree {
    /// Adds a line, given without its newline.
    pub fn push(&mut self, leaf: &[u8]) {
        let merged = self.peaks.len() - self.size.trailing_ones() as usize;
        let leaf = Digest::of_parts(&[&[0], leaf]);
        let peak = self.peaks.drain(merged..).rfold(leaf, |right, left| node(left, right));
        self.peaks.push(peak);
        self.size += 1;
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn root(&self) -> Digest {
        let root = self.peaks.iter().copied().rev().reduce(|right, left| node(left, right));
        root.unwrap_or_else(|| Digest::of(&[]))
    }
}

fn node(left: Digest, right: Digest) -> Digest {
    Digest::of_parts(&[&[1], left.as_bytes(), right.as_bytes()])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The recursive definition of RFC 6962, section 2.1.
    fn defined(leaves: &[Vec<u8>]) -> Digest {
        match leaves {
            [] => Digest::of(&[]),
            [leaf] => Digest::of(&[&[0], &leaf[..]].concat()),
            _ => {
                let (left, right) = leaves.split_at(leaves.len().next_power_of_two() / 2);
                Digest::of(&[&[1], &defined(left).0[..], &defined(right).0[..]].concat())
            }
        }
    }

    #[test]
    fn every_small_size_matches_the_definition() {
        let (mut tree, mut leaves) = (Tree::default(), Vec::new());
        for n in 0..130u32 {
            assert_eq!(tree.root(), defined(&leaves), "{n} leaves");
            leaves.push(n.to_string().into_bytes());
            tree.push(&leaves[n as usize]);
        }
    }
}
