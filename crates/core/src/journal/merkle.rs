//! The RFC 6962 Merkle tree over the lines of `run.jsonl`, or of a notary's log.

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

/// The root of the tree with these leaves, each as [`hash_leaf`] gives it.
pub fn root_of(leaves: &[Digest]) -> Digest {
    match leaves {
        [] => Digest::of(&[]),
        [leaf] => *leaf,
        _ => {
            let (left, right) = leaves.split_at(leaves.len().next_power_of_two() / 2);
            node(root_of(left), root_of(right))
        }
    }
}

/// The proof that the tree with these leaves has grown from that of the first `old`, which is at least 1 and at most all.
pub fn consistency_proof(mut leaves: &[Digest], mut old: usize) -> Vec<Digest> {
    let mut downwards = Vec::new();
    let mut is_old_root = true;
    while old < leaves.len() {
        let (left, right) = leaves.split_at(leaves.len().next_power_of_two() / 2);
        if old <= left.len() {
            downwards.push(root_of(right));
            leaves = left;
        } else {
            downwards.push(root_of(left));
            leaves = right;
            old -= left.len();
            is_old_root = false;
        }
    }
    downwards.extend((!is_old_root).then(|| root_of(leaves)));
    downwards.into_iter().rev().collect()
}

/// Whether a proof shows that the `new` tree has grown from the `old`. Each is a size and a root.
pub fn is_consistent(old: (u64, Digest), new: (u64, Digest), proof: &[Digest]) -> bool {
    /// The roots of the part of a subtree that the old tree has, and of the whole subtree.
    fn roots(old: u64, size: u64, old_root: Option<Digest>, proof: &[Digest]) -> Option<[Digest; 2]> {
        if old == size {
            return match (old_root, proof) {
                (Some(root), []) | (None, &[root]) => Some([root; 2]),
                _ => None,
            };
        }
        let (&sibling, below) = proof.split_last()?;
        let left = size.checked_next_power_of_two()? / 2;
        if old <= left {
            roots(old, left, old_root, below).map(|[was, is]| [was, node(is, sibling)])
        } else {
            roots(old - left, size - left, None, below).map(|both| both.map(|right| node(sibling, right)))
        }
    }
    (1..=new.0).contains(&old.0) && roots(old.0, new.0, Some(old.1), proof) == Some([old.1, new.1])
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
    fn every_consistency_proof_holds_and_no_changed_one_does() {
        let lines: Vec<_> = (0..20).map(|n: u8| vec![n]).collect();
        let leaves: Vec<_> = lines.iter().map(|line| hash_leaf(line)).collect();
        let tree = |size: usize| (size as u64, defined(&lines[..size]));
        for (old, new) in (1..=20).flat_map(|new| (1..=new).map(move |old| (old, new))) {
            let proof = consistency_proof(&leaves[..new], old);
            assert!(is_consistent(tree(old), tree(new), &proof), "{old} in {new}");
            assert!(!is_consistent((old as u64, Digest::ZERO), tree(new), &proof));
            assert!(!is_consistent(tree(old), (new as u64, Digest::ZERO), &proof));
            assert!(!is_consistent(tree(old), tree(new), &[&[Digest::ZERO], &proof[..]].concat()));
            for n in 0..proof.len() {
                let mut changed = proof.clone();
                changed[n].0[0] ^= 1;
                assert!(!is_consistent(tree(old), tree(new), &changed));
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
