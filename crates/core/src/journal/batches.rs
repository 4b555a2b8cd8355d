//! A pass through very many files: one batch is worked on while the disk fetches the next.

use std::ops::Range;

/// Enough to keep many cores busy, and few enough that the files of two batches stay in the system's memory.
const BATCH_LEN: usize = 2048;

/// One step of a pass, by the indices of its files or cells.
#[derive(Debug)]
pub struct Batch {
    /// What to work on.
    pub now: Range<usize>,
    /// What to [ask the disk for](super::evidence::Evidence::read_ahead) before that.
    pub ahead: Range<usize>,
}

/// The steps of a pass through `0..count`.
pub fn batches(count: usize) -> impl Iterator<Item = Batch> {
    (0..count).step_by(BATCH_LEN).map(move |start| {
        let end = count.min(start + BATCH_LEN);
        let unasked = if start == 0 { 0 } else { end };
        Batch { now: start..end, ahead: unasked..count.min(end + BATCH_LEN) }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_index_is_asked_for_once_and_a_whole_batch_before_its_turn() {
        for count in [0, 1, BATCH_LEN - 1, BATCH_LEN, BATCH_LEN + 1, 2 * BATCH_LEN, 5 * BATCH_LEN + 7] {
            let (mut asked, mut done) = (Vec::new(), Vec::new());
            for Batch { now, ahead } in batches(count) {
                assert!(now.len() <= BATCH_LEN && ahead.start <= ahead.end);
                asked.extend(ahead);
                done.extend(now);
                assert_eq!(asked.len(), count.min(done.len() + BATCH_LEN));
            }
            assert_eq!(done, Vec::from_iter(0..count));
            assert_eq!(asked, done);
        }
    }
}
