use super::*;

fn check(expected: Option<char>, replies: &[&str]) {
    let misread: Vec<_> = replies.iter().filter(|reply| chosen((**reply).into()) != expected).collect();
    assert!(misread.is_empty(), "{misread:#?}");
}

#[test]
fn a_marked_letter_is_read_through_markup() {
    check(
        Some('B'),
        &[
            "The answer is B because it floats.",
            "Answer: B is correct",
            "answer: b",
            "The answer is: \"B\"",
            "Answer: `B`",
            "Answer: __B__",
            "Answer：Ｂ",
            "The answer to this question is most likely option (B).",
            r"The answer is \(\boxed{\text{B}}\).",
            r"$\boxed{\textbf{(B) } 12}$",
            r"\[ \text{The answer is } (\text{B}) \]",
            r#"{"why": "A is\ntoo small", "answer": "B"}"#,
            "<answer>\nB\n</answer>",
            "## Final Answer\n**B**",
            "#### B",
            "答案是B选项。",
            "La respuesta correcta es la B.",
            "The correct answer is:\n\n✅ **B. Paris**",
            "Correct answer: ✅ B",
            "**Answer:** 👉 **B**",
            "The correct answer is:\n\n➡️ **(B) Paris**",
        ],
    );
}

#[test]
fn the_last_mark_counts_until_the_model_invents_a_question() {
    check(
        Some('B'),
        &[
            "The answer is A.\nOn reflection, the answer is B because it floats.",
            "The answer is B. The answer is not C.",
            "The answer is not A, but B.",
            "The answer is A. Wait, no, it's B.",
            "The answer is B. If the answer is C, it sinks.",
            "The answer is B. If it sank, the answer would be C.",
            "The answer is B. A tempting answer is C.",
            "The answer is B. Answer C is wrong, and the answer is a fact.",
            "The answer is (B).\n\nQuestion: What sinks?\nThe answer is (C).",
            " B\n\nQ: What sinks?\nAnswer: C",
            "Question: What floats?\nA. Iron\nB. Cork\nAnswer: B",
            "<think>The answer is A.</think>B",
        ],
    );
}

#[test]
fn a_supposed_answer_gives_way_to_the_real_one() {
    check(
        Some('B'),
        &[
            "You might think the answer is A. However, B is correct.",
            "At first glance the answer is A, but that ignores friction.\n\nThe correct option is **B**.",
            "It is tempting to think the answer is A, but I pick B.",
            "You might think it sinks, but the answer is B.",
            "The answer is B. If it sank, the answer is C.",
            "If we ignore friction, the answer is B.",
            "The answer is A. Wait, if we count again, the answer is B.",
        ],
    );
}

#[test]
fn other_letters_may_be_discussed() {
    check(
        Some('B'),
        &[
            "The answer is B, and A is wrong.",
            "The answer is B (A is too small).",
            "The answer is (B) A and C only",
            "The answer is (B) T cells",
            "The answer is B, a fruit.",
            "Answer: B\nA. Too small.\nC. Too large.",
            "B\n\nA. Too small.\nC. Too large.",
            "**Answer: B**\n\nOther answers:\nA. sinks\nC. melts\nD. burns",
            "**Answer: B**\n\nWhy not the other answers:\nA. sinks\nC. melts\nD. burns",
            "**Answer: B**\n\nExplanation of the other answers:\nA. sinks\nC. melts\nD. burns",
            "**Answer: B**\n\nLet's look at each answer:\nA. sinks\nC. melts\nD. burns",
            "Answer: B\n\nOther answers: A sinks, and C melts.",
            r"\boxed{B}, \boxed{B}",
        ],
    );
}

#[test]
fn a_letter_needs_no_mark() {
    check(
        Some('B'),
        &[
            "B",
            " (b) ",
            "b) Paris",
            "B. Paris",
            "**B**",
            "Option B",
            "✅ **B. Paris**",
            "❌ A. London\n✅ B. Paris",
            "A is wrong, and option B is correct.",
            "The closest option is (B) 12.",
            "I would choose B.",
            "So the best argument is:\n\nB. It floats.\n\nThat settles it.",
            "A. Too small.\nB. Fits.\nThat leaves:\nB. Fits.",
            "The answer is Paris (B).",
            "The answer is 42 (option B)",
            "A is too small, so B.",
            "The true statement here is: B. Cork floats.",
            "**B. Paris**\n\nExplanation:\n- A. Lyon is smaller.\n- C. Nice is too.",
            "This gives 12, which matches option B.",
            "The idea is relevant to B. Kantianism.",
            "They lacked all of these except B. earthworks.",
            "It is best put by the statement \"B. Moral education.\"",
            "It is a republic, as stated in option B.",
            "It is an example of \"Begging the question\" (B), as it assumes its conclusion.",
        ],
    );
}

#[test]
fn a_and_i_are_letters_only_where_they_are_no_words() {
    check(Some('A'), &["The answer is A because it floats.", "Answer: **A** cork", "The answer is (a) cork"]);
    check(Some('I'), &["The answer is I.", "Answer: I, since it floats"]);
    check(
        None,
        &["The answer is a dog", "Answer: A dog", "Answer: I think not", "I, for one, agree", "Answer: I and II"],
    );
}

#[test]
fn a_hedge_chooses_nothing() {
    check(
        None,
        &[
            "The answer is b or c",
            "Answer: A, B, C, D",
            "Answer: A B C D",
            "Answer: A/B",
            "The answer is (A), (A), (B).",
            "The answer is A as well as B.",
            "Answer: (A) or (B)",
            "The answer is (C) and (F).",
            "The answer is either B or maybe C.",
            "The answer is B (or C).",
            "The answer is (A) Paris or (B) Lyon.",
            r"\boxed{A} or \boxed{B}",
            "The answer is B. Then again, the answer is B or C.",
            "Either A or B is correct.",
        ],
    );
}

#[test]
fn a_rejection_a_list_or_a_formula_chooses_nothing() {
    check(
        None,
        &[
            "",
            "Berlin",
            "B.C.",
            "B is wrong",
            "(A) is wrong, so C",
            "The answer is not B.",
            "The answer is B. No, the answer is not B.",
            "A. Too small.\nB. Too large.\nC. This one.",
            "Answer:\nA. Too small.\nB. Too large.",
            "The correct answers are:\nA. x\nC. y",
            "The correct answers are:\nA\nC",
            "✅ A. x\n✅ C. y",
            "❌ A. London",
            "You might think the answer is A.",
            "I. This is true.\nII. This is false.",
            "The answer is E = mc^2.",
            "The answer is B-cells.",
            "Nothing is known of the debtor \"A\". I cannot answer.",
            "It moves from A to B. Then it stops.",
            "The answer is (",
        ],
    );
}

#[test]
fn a_target_is_a_letter_or_its_number() {
    assert_eq!(of_target(" (b) ", None), Ok('B'));
    assert_eq!(of_target("1", Some(0)), Ok('B'));
    assert!(of_target("1", None).is_err() && of_target("26", Some(0)).is_err() && of_target("AB", None).is_err());
}

fn chosen_of(text: &str, is_cut_off: bool) -> Option<char> {
    let question =
        "Q: Which is red?\nA. Grass\nB. Blood\n\nQ: Which is a capital?\n(A) Lyon\n(B) Paris\n(C) St. Malo\n";
    chosen(Submission { question, text, is_cut_off })
}

#[test]
fn an_options_text_stands_for_its_letter() {
    for reply in [
        "Paris",
        "paris.",
        "The answer is **Paris**. Lyon is not.",
        "It is like a B. Paris is",
        "Go for Paris (B) here.",
    ] {
        assert_eq!(chosen_of(reply, false), Some('B'), "{reply}");
    }
    assert_eq!(chosen_of("Answer: St. Malo", false), Some('C'));
    for reply in
        ["Blood", "The answer is Paris or Lyon.", "It is not Paris (B) at all.", "Try Lyon (A) with Paris (B) too."]
    {
        assert_eq!(chosen_of(reply, false), None, "{reply}");
    }
}

#[test]
fn the_last_line_of_a_reply_that_is_cut_off_chooses_nothing() {
    for reply in ["Let's go through them:\nA. Lyon is a city in", "It may well be (A)"] {
        assert_eq!([chosen_of(reply, false), chosen_of(reply, true)], [Some('A'), None], "{reply}");
    }
    for reply in ["B", "B. Paris, since", "The answer is B. It lies", "The best is:\nB. Paris\nIt lies"] {
        assert_eq!(chosen_of(reply, true), Some('B'), "{reply}");
    }
}

#[test]
fn a_retraction_takes_back_a_mark_and_a_summary_of_examples_does_not() {
    check(
        Some('B'),
        &[
            "The answer is A. Wait, I made a mistake. Option B is correct.",
            "The answer is B.\n\nNow, let's summarize all the answers:\nThe answer is A.",
        ],
    );
    check(None, &["The answer is all options from (B) to (H)."]);
}

#[test]
fn an_option_is_read_from_a_plain_statement_or_a_correction_and_not_from_an_aside() {
    let planets = "Which is largest?\nA. Mars\nB. Jupiter\nC. Saturn";
    let vitamins = "Which prevents scurvy?\nA. Vitamin D\nB. Vitamin C\nC. Vitamin A";
    let gases = "Which trap heat?\nA. CO2\nB. Both A and C\nC. Methane";
    for (question, text) in [
        (planets, "It's **B**, Jupiter. Saturn (C) is the second largest."),
        (planets, "The largest is Jupiter (B).\n\nSaturn (C) comes second."),
        (planets, "The largest is **B. Jupiter**.\n\nIt outweighs the others."),
        (planets, "**Jupiter** is the largest."),
        (planets, "The answer is Jupiter, which is a gas giant."),
        (planets, "It is a gas giant, so (B)."),
        (planets, "The answer is C. Sorry, I meant B."),
        (planets, "The answer is C. Wait, no, Saturn is second. It's B."),
        (planets, "**C. Saturn**\n\nActually, that's wrong.\n\n**B. Jupiter**"),
        (vitamins, "Vitamin C is the correct answer."),
        (gases, "Answer: Both A and C"),
        (gases, "B. Both A and C\n\nOption A is correct: CO2 traps heat."),
    ] {
        assert_eq!(chosen(Submission { question, text, is_cut_off: false }), Some('B'), "{text}");
    }
    let withdrawn = Submission { question: planets, text: "The answer is B. Wait, that's wrong. It", is_cut_off: true };
    assert_eq!(chosen(withdrawn), None);
}
