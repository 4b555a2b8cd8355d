//! One of several parts of a plan, which run apart and are then merged.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Outline, Plan};

/// The blocks of a plan that one machine runs. They are dealt out in turn, the first block to the first shard.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Shard {
    /// Which one, from 1.
    pub index: u32,
    /// How many there are.
    pub count: u32,
}

impl Shard {
    /// The most shards of one plan.
    pub const MAX_COUNT: u32 = 10_000;

    /// Shard `index` of `count`, if there is such a one.
    pub fn new(index: u32, count: u32) -> Option<Self> {
        ((1..=count).contains(&index) && count <= Self::MAX_COUNT).then_some(Self { index, count })
    }

    /// Why `plan` can't be split so, if it can't.
    pub fn why_it_cannot_split(self, plan: &Plan) -> Option<String> {
        match plan.block_count() {
            _ if Self::new(self.index, self.count).is_none() => Some(format!("there is no shard {self}")),
            _ if plan.study.derived.is_some() => Some("a fork or a rescore has no shards".into()),
            _ if plan.study.scan.is_some() => Some("a model scan has no shards".into()),
            _ if !plan.study.reuse.runs.is_empty() => Some("a study that reuses cells has no shards".into()),
            blocks => (blocks < self.count as usize)
                .then(|| format!("{} can't be split into {} shards", crate::text::count(blocks, "task"), self.count)),
        }
    }

    /// Its part of `total`, in proportion to its part of so many `blocks`. The parts add up to `total` exactly.
    pub(crate) fn share(self, total: u64, blocks: usize) -> u64 {
        let blocks = blocks as u128;
        let count = u128::from(self.count);
        let in_first = |shards: u32| u128::from(shards) * (blocks / count) + u128::from(shards).min(blocks % count);
        let [before, with] = [self.index - 1, self.index].map(|shards| u128::from(total) * in_first(shards) / blocks);
        (with - before) as u64
    }
}

/// ```
/// # use sealrun_core::plan::Shard;
/// let shard: Shard = "2/4".parse()?;
/// assert_eq!((shard.index, shard.count), (2, 4));
/// assert!("0/4".parse::<Shard>().is_err());
/// # Ok::<(), &'static str>(())
/// ```
impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (index, count) = text.split_once('/')?;
            let index = index.trim().parse().ok()?;
            let count = count.trim().parse().ok()?;
            Self::new(index, count)
        };
        parse().ok_or(
            "write I/N, such as 2/4, with I from 1 to N, and N at most 10,000; if your scheduler counts from 0, add 1",
        )
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

impl Plan {
    /// How many cells each task has.
    pub(crate) fn block_len(&self) -> usize {
        (self.setups.len() * self.study.seeds.len()).max(1)
    }

    pub(crate) fn block_count(&self) -> usize {
        self.cells.len() / self.block_len()
    }

    /// The same with only the cells of `shard`, which fits it.
    pub fn part(&self, shard: Option<Shard>) -> Self {
        let Shard { index, count } = shard.unwrap_or(Shard { index: 1, count: 1 });
        let blocks = self.cells.chunks(self.block_len()).skip(index as usize - 1).step_by(count as usize);
        let study = self.study.clone();
        let setups = self.setups.clone();
        let files = self.files.clone();
        Self { study, setups, cells: blocks.flatten().cloned().collect(), files }
    }

    /// What a run that may be a shard is compared with: that part, or all of a plan that can't be split so.
    pub fn counterpart_of(&self, shard: Option<Shard>) -> Self {
        self.part(shard.filter(|shard| shard.why_it_cannot_split(self).is_none()))
    }

    /// Which of `count` shards has the cell at this index, and at which index; both from 0.
    pub(crate) fn place_in_shards(&self, cell: usize, count: usize) -> (usize, usize) {
        let block = cell / self.block_len();
        let offset = cell % self.block_len();
        (block % count, block / count * self.block_len() + offset)
    }

    /// Whether `other` differs in nothing but `max_attempts`, which is all that one shard can change by itself.
    pub fn has_only_attempts_changed_in(&self, other: &Self) -> bool {
        let meanings = self.study.meanings.clone();
        self.study == Outline { max_attempts: self.study.max_attempts, meanings, ..other.study.clone() }
            && self.cells == other.cells
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_follow_the_blocks_and_add_up() {
        let shares =
            |total, blocks, count| Vec::from_iter((1..=count).map(|index| Shard { index, count }.share(total, blocks)));
        assert_eq!(shares(1000, 10, 4), [300, 300, 200, 200]);
        for (total, blocks) in [0, 1, 97, u64::MAX].into_iter().flat_map(|total| (1..20).map(move |n| (total, n))) {
            (1..=blocks).for_each(|count| assert_eq!(shares(total, blocks, count as u32).iter().sum::<u64>(), total));
        }
    }

    #[test]
    fn only_a_shard_that_exists_is_read() {
        for text in ["", "1", "5/4", "0/0", "1/10001", "-1/4", "a/b", "1/2/3"] {
            assert!(text.parse::<Shard>().is_err(), "{text}");
        }
    }
}
