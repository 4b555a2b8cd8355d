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
        let peak = self.peaks.drain(merged..).rfold(hash_leaf(leaf), |right, left| node(left, right));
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

/// A whole tree, level by level. A node without a sibling moves up as it is.
pub struct Prover(Vec<Vec<Digest>>);

impl Prover {
    /// Takes what [`hash_leaf`] gives for each line.
    pub fn new(leaves: Vec<Digest>) -> Self {
        let above = |level: &Vec<Digest>| {
            (level.len() > 1).then(|| level.chunks(2).filter_map(|pair| pair.iter().copied().reduce(node)).collect())
        };
        Self(std::iter::successors(Some(leaves), above).collect())
    }

    /// The inclusion proof of a leaf, from its sibling upwards.
    pub fn proof(&self, index: usize) -> Vec<Digest> {
        self.0.iter().enumerate().filter_map(|(height, level)| level.get((index >> height) ^ 1)).copied().collect()
    }
}

/// The root that a proof leads to, if it has the length that this place in a tree of this size needs.
pub fn proven_root(leaf: &[u8], (mut index, size): (u64, u64), proof: &[Digest]) -> Option<Digest> {
    let mut last = size.checked_sub(1).filter(|&last| index <= last)?;
    let mut hash = hash_leaf(leaf);
    let mut siblings = proof.iter().copied();
    while last > 0 {
        if index % 2 == 1 {
            hash = node(siblings.next()?, hash);
        } else if index < last {
            hash = node(hash, siblings.next()?);
        }
        index /= 2;
        last /= 2;
    }
    siblings.next().is_none().then_some(hash)
}

pub fn hash_leaf(line: &[u8]) -> Digest {
    Digest::of_parts(&[&[0], line])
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
    fn every_proof_holds_and_no_changed_one_does() {
        for size in 1..=20u64 {
            let leaves: Vec<_> = (0..size).map(|n| n.to_string().into_bytes()).collect();
            let root = Some(defined(&leaves));
            let prover = Prover::new(leaves.iter().map(|it| hash_leaf(it)).collect());
            for (index, leaf) in (0..).zip(&leaves) {
                let proof = prover.proof(index as usize);
                assert_eq!(proven_root(leaf, (index, size), &proof), root);
                assert_ne!(proven_root(b"other", (index, size), &proof), root);
                assert_eq!(proven_root(leaf, (index, size), &[&proof[..], &[Digest::ZERO]].concat()), None);
                for other in (0..=size).filter(|&other| other != index) {
                    assert_ne!(proven_root(leaf, (other, size), &proof), root);
                }
                for n in 0..proof.len() {
                    let mut changed = proof.clone();
                    changed[n].0[0] ^= 1;
                    assert_ne!(proven_root(leaf, (index, size), &changed), root);
                    assert_eq!(proven_root(leaf, (index, size), &proof[..n]), None);
                }
            }
        }
    }

    #[test]
    fn every_small_size_matches_the_definition() {
        let mut tree = Tree::default();
        let mut leaves = Vec::new();
        for n in 0..130u32 {
            assert_eq!(tree.root(), defined(&leaves), "{n} leaves");
            leaves.push(n.to_string().into_bytes());
            tree.push(&leaves[n as usize]);
        }
    }
}
