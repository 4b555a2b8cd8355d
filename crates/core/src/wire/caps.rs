//! Fitting a cap to what the server takes.
//!
//! A cap is our choice, so its refusal says nothing of the model. We can't count a request's tokens, and so ask for
//! nearly all the room that there may be, and let the server correct us: a refusal costs nothing, while a cap that is
//! too low cuts a reply short.

use crate::plan::Learned;

/// A first guess leaves no more than this share of the window unused.
const GUESS_SHARE: u64 = 64;
/// The least by which a cap is lowered when the server gives no numbers, and the least that is ever guessed.
const LEAST_STEP: u64 = 64;

/// What a server says is wrong with a cap.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CapProblem {
    /// The model can't write so much.
    TooLarge {
        /// The largest that it can, if the server says.
        most: Option<u64>,
    },
    /// The API takes none so small.
    TooSmall {
        /// The smallest that it takes.
        least: u64,
    },
    /// The input and the cap together pass the context window.
    Overflow {
        /// The window, if the server says.
        window: Option<u64>,
        /// The input's tokens or a lower bound on them, if the server says.
        input: Option<u64>,
    },
}

/// What is known of a request's input tokens before it is sent.
#[derive(Debug, Clone, Copy)]
pub struct InputTokens {
    /// What the request before it had.
    pub at_least: u64,
    pub at_most: u64,
}

/// What follows from a [`CapProblem`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Refit {
    /// Send the request again, with a cap no larger than this.
    AtMost(u64),
    /// No cap would fit: the input alone fills the context.
    ContextFull,
    /// The refusal makes no sense for this cap.
    Senseless,
}

/// Whether so many tokens leave no more of a window than a cap that was fitted to it may.
pub(crate) fn fills(window: u64, tokens: u64) -> bool {
    tokens >= window.saturating_sub((window / 8).max(LEAST_STEP))
}

impl Learned {
    /// The largest cap to try first.
    pub(crate) fn largest_cap(&self, input: InputTokens) -> u64 {
        let room = self.window.map(|window| {
            let new_input = input.at_most.saturating_sub(input.at_least).min(window / GUESS_SHARE);
            window.saturating_sub(input.at_least + new_input).max(LEAST_STEP)
        });
        room.into_iter().chain(self.max_cap).min().unwrap_or(u64::MAX)
    }

    /// Learns from the refusal of `cap`. `least` is the smallest cap that the request can have.
    pub(crate) fn refit(&mut self, problem: CapProblem, cap: u64, least: u64, sent: InputTokens) -> Refit {
        let stepped = cap.saturating_sub((cap / 8).max(LEAST_STEP)).max(least);
        match problem {
            CapProblem::TooSmall { least: needed } if needed > cap.max(least) => {
                self.min_cap = Some(needed);
                Refit::AtMost(u64::MAX)
            }
            CapProblem::TooLarge { most } if cap > least => {
                let most = most.filter(|&most| most < cap).unwrap_or(stepped).max(least);
                self.max_cap = Some(most);
                Refit::AtMost(most)
            }
            CapProblem::TooSmall { .. } | CapProblem::TooLarge { .. } => Refit::Senseless,
            CapProblem::Overflow { window, input } => {
                self.window = window.or(self.window);
                let room = window.map(|window| window.saturating_sub(input.unwrap_or(0)));
                let was_small_enough = window.is_some_and(|window| sent.at_most.saturating_add(cap) <= window);
                match room {
                    _ if cap <= least => Refit::ContextFull,
                    Some(room) if room < least => Refit::ContextFull,
                    // Some servers count only as far as the first token that doesn't fit, which leaves `cap - 1`.
                    Some(room) if room + 1 < cap => Refit::AtMost(room.min(self.largest_cap(sent).max(least))),
                    _ if was_small_enough => Refit::ContextFull,
                    _ => Refit::AtMost(stepped),
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The cap that a server with this window ends up with, and the refusals before it.
    fn settle(input: u64, says: fn(u64, u64) -> Option<u64>) -> (Option<u64>, usize) {
        let sent = InputTokens { at_least: 0, at_most: input * 4 + 512 };
        let mut learned = Learned::default();
        let mut cap = 15_360;
        for refusals in 0.. {
            if input + cap <= 8192 {
                return (Some(cap), refusals);
            }
            match learned.refit(CapProblem::Overflow { window: Some(8192), input: says(input, cap) }, cap, 1, sent) {
                Refit::AtMost(lower) => cap = lower,
                _ => return (None, refusals + 1),
            }
        }
        unreachable!()
    }

    #[test]
    fn a_refusal_with_the_count_gives_all_the_room_at_once() {
        assert_eq!(settle(6000, |input, _| Some(input)), (Some(2192), 1));
        assert_eq!(settle(8192, |input, _| Some(input)), (None, 1));
    }

    #[test]
    fn a_refusal_without_it_loses_at_most_an_eighth_of_the_room_or_one_step() {
        let silent: [fn(u64, u64) -> Option<u64>; 2] = [|_, _| None, |_, cap| Some(8193u64.saturating_sub(cap))];
        for (input, says) in (1..8192).step_by(37).flat_map(|input| silent.map(|says| (input, says))) {
            let (cap, refusals) = settle(input, says);
            let room = 8192 - input;
            assert!(cap.unwrap() + (room / 8).max(LEAST_STEP) >= room && refusals < 32, "{input}: {cap:?}, {refusals}");
        }
        assert_eq!(settle(9000, |_, _| None).0, None);
    }

    #[test]
    fn a_refusal_that_the_cap_already_meets_makes_no_sense() {
        let refit = |problem, cap| Learned::default().refit(problem, cap, 10, InputTokens { at_least: 0, at_most: 50 });
        assert_eq!(refit(CapProblem::TooSmall { least: 16 }, 15), Refit::AtMost(u64::MAX));
        assert_eq!(refit(CapProblem::TooSmall { least: 16 }, 16), Refit::Senseless);
        assert_eq!(refit(CapProblem::TooLarge { most: None }, 10), Refit::Senseless);
        // A limit that the refused cap doesn't pass is no help, so the cap is lowered by a step.
        assert_eq!(refit(CapProblem::TooLarge { most: Some(200) }, 200), Refit::AtMost(136));
        let overflow = |input| CapProblem::Overflow { window: Some(1000), input };
        assert_eq!([990, 991].map(|input| refit(overflow(Some(input)), 200)), [Refit::AtMost(10), Refit::ContextFull]);
        assert_eq!(refit(overflow(None), 200), Refit::ContextFull);
    }

    #[test]
    fn a_window_is_filled_within_an_eighth() {
        assert_eq!([6999, 7000].map(|tokens| fills(8000, tokens)), [false, true]);
    }
}
