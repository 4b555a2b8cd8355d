//! Reading the answer out of a model's reply.
//!
//! [`choice`] and [`number`] read a reply in the same three steps:
//!
//! 1. `markup` removes Markdown, LaTeX and tags, so that `**Answer:** $\text{B}$` becomes `Answer: B`.
//! 2. `token` cuts that text into words, numerals and symbols.
//! 3. `marks` finds where the reply announces an answer, as with `\boxed{…}` or "the answer is".
//!
//! For a number, `remark` leaves out what only follows the answer, `expression` joins tokens into whole expressions,
//! `sentence` picks one of them, and `value` gives its exact value. `question` says which unit is asked for,
//! `quantity` joins the parts of "2 hours and 30 minutes", and `number_words` reads "twelve".
//!
//! For a choice, `letter` tells an option's letter from a word, and `options` knows each option's text.
//!
//! [`words`] compares text, and [`verdict`] reads a judge's reply. Every reader takes time linear in the reply.

pub mod choice;
pub mod number;
pub mod verdict;
pub mod words;

mod expression;
mod latex;
mod letter;
mod marks;
mod markup;
mod mention;
mod number_words;
mod numeral;
mod options;
#[cfg(test)]
mod pinned;
mod quantity;
mod question;
mod remark;
mod script;
mod sentence;
mod spelled;
mod token;
mod unit;
mod value;

/// An agent's answer, with what a reader needs to know to make sense of it.
#[derive(Clone, Copy, Debug)]
pub struct Submission<'a> {
    /// The task's input. It has the unit that is asked for, or the options.
    pub question: &'a str,
    /// The final reply, or what a finishing tool was given.
    pub text: &'a str,
    /// True if a limit ended the agent's work, so that the text may stop in the middle.
    pub is_cut_off: bool,
}

impl<'a> From<&'a str> for Submission<'a> {
    /// A whole reply to an unknown question.
    fn from(text: &'a str) -> Self {
        Self { question: "", text, is_cut_off: false }
    }
}

/// The reply without the reasoning that some servers leave before it in `<think>` tags.
fn without_reasoning(reply: &str) -> &str {
    // Some chat templates put the opening tag in the prompt, so only the closing one is looked for.
    let after_tag = |tag| reply.split_once(tag).map(|(_, after)| after);
    after_tag("</think>").or_else(|| after_tag("</thinking>")).unwrap_or(reply)
}

/// At most `limit` characters of `text`, of which the last is an ellipsis if it was cut.
fn shorten(text: &str, limit: usize) -> String {
    if text.chars().nth(limit).is_none() {
        return text.to_owned();
    }
    text.chars().take(limit.saturating_sub(1)).chain(['…']).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Pieces of every kind of syntax that the readers know.
    #[rustfmt::skip]
    const PIECES: &[&str] = &[
        "\n", " ", "1", "000", ".", ",", "-", "/", "^", "(", ")", "{", "}", "\\", r"\frac", r"\boxed{", r"\text{", "**",
        "<", ">", "<answer>", "</answer>", "####", "answer", " is ", ":", "A", "B", " or ", "not ", "=", "é", "万", "²",
        "½", "\"", "```", "verdict", "Q:", "option ", "e", "x", "_", "'", "$", "I pick ", "correct", "✅", "!",
        "Note: ", "if ", " times ", "\u{20e3}", "kg", " hours", " minutes", "%", "k", "twenty", " hundred", "how many ",
        "?", "\nA. ", "\nB. ", "I was wrong",
    ];

    fn read_in_every_way(reply: &str) {
        let submission = Submission { question: reply, text: reply, is_cut_off: reply.len().is_multiple_of(2) };
        choice::chosen(submission);
        number::of_reply(submission);
        number::of_target(reply).ok();
        words::contains(reply, "1");
        verdict::of_judge(reply, "verdict", &|value| value == "correct").ok();
    }

    #[test]
    fn no_jumble_of_syntax_causes_a_panic() {
        let mut dice = pinned::Dice(1);
        for round in 0..10_000 {
            read_in_every_way(&(0..round % 16).map(|_| dice.pick(PIECES)).collect::<String>());
        }
    }
}
