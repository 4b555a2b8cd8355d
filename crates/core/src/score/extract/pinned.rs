//! Every reader on seeded edits of typical replies, held to the hash of what it read under rules version 2.
//!
//! A stored run must score the same for ever, on a jumbled reply too. These hashes show that nothing has changed, and not that
//! a reading is right: the tests beside each reader show that.

use std::fmt::{Debug, Write};

use super::*;
use crate::journal::Digest;

/// How many edited replies are made of each typical one.
const EDITS: usize = 60;

#[rustfmt::skip]
const NUMBERS: &[&str] = &[
    r"So \boxed{2 \div 3} or \boxed{5 \pm 1}", r"It is 1/3 \approx 0.333", r"x \le 4 and y \ge 5, so x \ne 7", r"3 \to 9 \dots 27",
    r"\boxed{45^\circ}", r"\boxed{45^{\circ}} or 30 \degree", r"The answer is 5 \mu m across 8 \Omega", r"\boxed{25\%} \& \#3 a\_1",
    r"\boxed{\{1, 2\}}", r#"\"answer\": 12"#, r"\boxed{\displaystyle \frac{3}{4}}", r"\boxed{\frac34}", r"\boxed{\color{red} 8}",
    r"\begin{aligned} x &= 4 \\ y &= 6 \end{aligned}", r"\textbf{18} eggs, after 3 days", r"\boxed 7 and \text 9 or \textbf 2",
    r"The answer is 1{,}000{.}5", r"0.\overline{3}", r"The answer is 2 \times 10^{3}", r"10^{-2}", r"\boxed{+5}", r"2 \frac{1}{2} cups",
    "The answer is 3 1/2", "It is 2 pi or 4 sqrt 2", "The answer is 2x + 1", "a + b × 3", "3 x 4 = 12", "n - 3", "up -3 degrees",
    "<b>18</b> eggs, after 3 days", "<answer>12</answer> of 30", "10<sup>3</sup> and x<sub>2</sub>", "1<i>2</i> <em>7</em>", "a <5 and b> 3",
    "She pays $5M, not $3K + 2 or $2m$", "It was ~~26~~ 18", "2*3 and 2**3 and 2 * (3) and x*4 or x**(2)", "__18__ eggs by x_1 and y_{2}, _7_",
    "#### 2.1 Eggs\n16 - 7 = 9", "#### 18 Dollars\nIt took 3 steps", "Answer: x = 18 after 3 tries", "The answer is x = 18 after 3 tries",
    "Answer\n18\n\nIt took 3 steps.", "Answer - 18 of the 30", "The answer = 18 of 30", "The answer is rounded to 2 places.\n4 + 3 = 7",
    r"\boxed{She has 3 of 12}", r"\boxed{about 3 of 12}", r"\boxed{your answer} is 4", r"\boxed{3}, \boxed{4}", r"x = \boxed{3} and so \boxed{4}",
    "**4 buses** are needed. Three carry only 120 people.", "**4 buses** are needed. So we have **120** people.",
    "It is 16. Wait, that is wrong. So it is 18", "The answer is 16. Actually, no. 9 * 2 = 18", "You may think the answer is 5. It is 7.",
    "She has 18.\n\nQ: What is 2 + 3?\nIt is 5.", "It takes 2 hours and 30 minutes, or 150 minutes (2.5 hours).", "That is 25% or 0.25, or 25 cents.",
    "1/3, or about 33%", "In 7 days, she earns $18, because 9 eggs cost $2.", "She earns 18 dollars (9 eggs at 2 each).",
    "The total is 12, not 14, so 12 - 2 ≈ 10", "She has 5 apples, which leaves 3 pears and 2 plums.", "thirty-five, or two hundred and seventy",
    "It is forty two", "1,234,567 or 12,34,567 or 0,123", "3千5百 and 2万", "Therefore she has 18.\n\nLet me know if 2 more would help!",
    "Correction: it is **18**.\nNote: with 4 more, it would be 22.", "The answers are 3 and 4.\nAll answers: 3, 4", "5x3 is 15, and 2 plus 3 equals 5",
];
const NUMBER_QUESTIONS: &[&str] = &[
    "",
    "She has 16 eggs and sells 9 at $2. How many dollars does she earn?",
    "There are 150 people. How many buses are needed?",
    "How many minutes does it take?",
    "What percent is left, of 7 days?",
    "What is 2 + 3?",
];

#[rustfmt::skip]
const CHOICES: &[&str] = &[
    "The answer is B.", "#### A. Paris\nis not it", "#### B .", "The answer is Paris, which is on the Seine", "The answer is Lyon (A)",
    "D. Both A and B\nOption A is correct", "B is the best answer", "B is the final volume", "B is correct", "C is answer", "A\nB\nC",
    "B\n\nA. Paris\nB. Lyon", "A. Paris\n\nIt is not\nB. Lyon", "A. Paris\nC. Rome", "C. Rome\nA. Paris", "It is closest to (B)", "It is closest to f(B)",
    "It is option B, so (B)", "It is option B or option C", "All options from (B) to (D)", "It is like a B. Lyon", "It is like Lyon (B)",
    "Think of New York (C) here", "The largest is **B. Lyon**.", "If it is **B**, then no.", "Well. It is **B**", "**B** Lyon is right",
    "(a) the first part of this question has many words here", "b. one two three four five six seven", "Option B:\nLyon", "Option B: Lyon",
    "The answer is\nA. Paris\nB. Lyon", "The answer is\nA\nB", "The answer is\nB\nC. Rome is wrong", "The answer is a B", "The answer is a 5",
    "The answer is f(x)", "The answer is B (Lyon)", "答案是B选项", "The answer is A. Wait, I was wrong. It is B", "The answer is New York",
    "B.\n\nQ: Which is next?\nThe answer is C", "It must be **New York** then", "I pick (A) Paris or (B) Lyon", r"\boxed{A}, \boxed{B}",
];
const CHOICE_QUESTIONS: &[&str] = &["", "Which city?\nA. Paris\nB. Lyon\nC. New York\nD. Both A and B"];

#[rustfmt::skip]
const VERDICTS: &[&str] = &[
    "verdict: correct", "`verdict: correct`", "verdict: 2\n`verdict: correct`", "`verdict: correct`\nThat is all", "```\nverdict: correct\n```",
    "``\nverdict: correct\n``\nDone", "```a`\nverdict: correct\nDone", "Here is my verdict:\n```\nverdict: correct\n```", "See this:\n```\nverdict: correct\n```",
    "Its verdict was:\n```\nverdict: correct\n```", "The last line was:\nverdict: correct", "Here it is:\nverdict: correct",
    "It says \"verdict: 2\" and \"so\", verdict: correct", "{\"why\": \"it says\", \"verdict\": \"correct\"}", "It says \"verdict\": correct",
    "It has 'verdict: 2'. verdict: correct", "verdict: 1. It is clear\n2. It is short", "verdict: 1. It is clear\nThat is all", "verdict: 3\n2. It is short",
    "It says, verdict: correct", "<verdict>correct</verdict> 2", "verdict: 4/5", "verdict: 4 out of 5", "verdict: good/5",
];

/// What an edit puts in.
#[rustfmt::skip]
const WORDS: &[&str] = &[
    "\n", "\n\n", ".", ",", ":", "(", ")", "=", "-", "+", "**", "\"", "`", "1", "12", "2.5", "a", "x", "A", "B", "not", "or", "and", "is", "so", "the",
    "option", "answer", "because", "dollars", "minutes", "%",
];

pub(super) struct Dice(pub u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) as usize % bound
    }

    pub fn pick<'a>(&mut self, all: &[&'a str]) -> &'a str {
        all[self.below(all.len())]
    }

    /// The reply with a piece left out, a word put in, or another reply beside it.
    fn edit(&mut self, reply: &str, others: &[&str]) -> String {
        let mut pieces = Vec::from_iter(reply.split_inclusive(|c: char| !c.is_alphanumeric()));
        let at = self.below(pieces.len());
        match self.below(6) {
            0 => drop(pieces.remove(at)),
            1 => pieces[at] = pieces[at].trim_end_matches(|c: char| !c.is_alphanumeric()),
            2 => pieces.insert(at, self.pick(WORDS)),
            3 => drop(pieces.splice(at..at, [self.pick(WORDS), " "])),
            4 => drop(pieces.splice(at..=at, [self.pick(WORDS), " "])),
            _ => pieces.extend([self.pick(&[" ", ". ", "\n", "\n\n"]), self.pick(others)]),
        }
        pieces.concat()
    }
}

/// The hash of what `read` makes of each reply to each question, whole and cut off, and of its edits.
fn hash<T: Debug>(replies: &[&str], questions: &[&str], read: impl Fn(Submission) -> T) -> String {
    let mut dice = Dice(2);
    let mut seen = String::new();
    let mut note =
        |question, text: &str, is_cut_off| writeln!(seen, "{:?}", read(Submission { question, text, is_cut_off }));
    for reply in replies {
        for question in questions {
            note(question, reply, false).and(note(question, reply, true)).unwrap();
        }
        for _ in 0..EDITS {
            let edited = dice.edit(reply, replies);
            note(dice.pick(questions), &edited, dice.below(5) == 0).unwrap();
        }
    }
    format!("{:.12}", Digest::of(seen.as_bytes()))
}

#[test]
fn numbers() {
    assert_eq!(hash(NUMBERS, NUMBER_QUESTIONS, number::of_reply), "1b0b884fd3a8");
}

#[test]
fn targets() {
    let targets = [
        "none",
        "2 m",
        "2m",
        "2 x",
        "+5",
        r"\frac34",
        r"3 \frac{1}{2}",
        "3 3/2",
        "3 2/2",
        "10^{3}",
        r"2 \times 10^3",
        "1,234,567",
    ];
    assert_eq!(hash(&targets, &[""], |target| number::of_target(target.text)), "a636aab5e2b8");
}

#[test]
fn choices() {
    assert_eq!(hash(CHOICES, CHOICE_QUESTIONS, choice::chosen), "522148db38af");
}

#[test]
fn verdicts() {
    let is_value = |value: &str| value == "correct" || verdict::rating(value, 5.0).is_some();
    assert_eq!(hash(VERDICTS, &[""], |reply| verdict::of_judge(reply.text, "verdict", &is_value)), "2488806d3925");
}
