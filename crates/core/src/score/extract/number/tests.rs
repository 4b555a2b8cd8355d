use super::*;

fn value(reply: &str) -> Option<Number> {
    of_reply(reply.into())?.values.pop()
}

/// Each reply must be read as exactly `target`.
fn check(target: &str, replies: &[&str]) {
    let target = of_target(target).unwrap();
    let misread: Vec<_> = replies.iter().filter(|reply| value(reply).as_ref() != Some(&target)).collect();
    assert!(misread.is_empty(), "{misread:#?}");
}

#[test]
fn a_marked_answer_beats_later_numbers() {
    check(
        "18",
        &[
            r"She earns \boxed{18} dollars in 7 days.",
            r"\boxed{x = \$18.00 \text{ in 7 days}} as of day 2",
            r"Put it in \boxed{}. She earns 18.",
            "#### 18\nThat took 3 steps.",
            "The answer is 18, as 9 eggs cost 2 each.",
            "The answer is 9 * 2 = 18. That took 3 steps.",
            "The answer is 16. No, the answer is 18. That took 3 steps.",
            "The answer is 18. To check the answer: 18 / 2 = 9.",
            "The answer is eighteen. That took 3 steps.",
            "**Final answer:**\n\\[ 18 \\]\nThat took 3 steps.",
            "9 * 2 = 18\nAnswer: 9 eggs earn $18.\n\nThat took 3 steps.",
            r#"{"answer": 18, "confidence": 0.9}"#,
            "<answer>18</answer> 7",
            r"\boxed{18}. The answer is rounded to 2 places.",
            "Answer: 18 dollars every single day.\n\nWorking: 16 - 7 = 9",
            "The answer is x = 18. That took 3 steps.",
            "The answer is 16. Actually, it's 18.",
            "答案是18元，共7天。",
            "The answer is 18.\n\nQ: What is 2 + 3?\nThe answer is 5.",
            "<think>The answer is 16.</think>She earns 18.",
            "**Answer: 18**\n\nHere's how I got the answer:\n16 - 7 = 9 eggs are left.\n\nEach sells for $2.",
            "The answer is 18.\n\nWhy this is the answer:\n16 eggs minus 7 leaves 9.",
            "\\boxed{18}\n\n(If the muffins use no eggs, the answer is 26.)",
            "The answer is 18. If she ate none, the answer is 24.",
            "If she sells all, the answer is 18. That took 3 steps.",
            "{\"finalAnswer\": 18, \"confidence\": 0.9}",
            "{\"finalAnswer\": 18, \"steps\": 3}",
            "Answer: ✅ 18, as 9 eggs cost 2 each.",
            "#### 18 dollars\nThat took 3 steps.",
            "**Answer:**\nShe makes $18 a day.\n\nShe has 16 eggs and uses 7.",
        ],
    );
}

#[test]
fn a_heading_above_the_working_is_no_mark() {
    check(
        "18",
        &[
            "#### 1. Count\n16 - 7 = 9\n#### 2. Sell\n9 * 2 = 18",
            "Answer: She has 16 eggs.\n16 - 7 = 9\n9 * 2 = 18",
            "Answer: 16 - 7 = 9 eggs.\n9 * 2 = 18",
            "Answer:\n1. She sells 9.\n2. She earns 18.",
            "**Answer:**\nJanet has 16 eggs and uses 7.\n\nShe makes **$18** a day.",
            "## Answer\n\nJanet has 16 eggs and uses 7.\n\nShe makes **$18** a day.",
            "Answer: She has 16 eggs.\n\nTherefore, she makes $18.",
            "Answer: She has 16 eggs and uses 7.\n\nShe makes 9 * 2 = $18 a day.",
            "#### 2.1 Eggs\n16-7=9\n\nShe makes **$18**.",
            "#### 1️⃣ Eggs\n16-7=9\n\nShe makes **$18**.",
            "#### 2 eggs case\n16-7=9\n\nShe makes **$18**.",
            "#### 2.1 Eggs\nShe sells 9, and makes $18.",
        ],
    );
}

#[test]
fn without_a_mark_the_last_sentence_concludes() {
    check(
        "18",
        &[
            "3 boxes of 6 hold 18.",
            "17, or rather 18",
            "It is 18, not 20.",
            "She earns $18 in 7 days.",
            "In 7 days she earns $18.",
            "She earns **$18** selling 9 eggs.",
            "9 * 2 = 18. She earns $18 selling 9 eggs.",
            "16 - 7 = 9. She sells 9 eggs, so she earns $18.",
            "She earns $18 (9 eggs at $2).",
            "**Day 3:** 9 x 2 = 18",
            "9 eggs at $2 cost $18.",
            "We multiply 9 by 2, resulting in 18.",
            "9*2=<<9*2=18>>18",
            "16,17,18",
            "Eighteen.",
            "9 * 2 = 18\nWe can verify: 18 / 2 = 9",
            "8 * 2 = 16\nCheck: 16 / 2 = 8. She has 9, so she earns 18.",
            "She earns 18 [1].",
            "We divide by 2, as each pair has 2: 36 / 2 = 18 pairs.",
            "She earns 9 multiplied by $2: $18.",
            "20 + 5 = 25\nThe cost of the health check: 25 - 7 = 18",
            "9 * 2 = 18\nLet's verify: 18 / 2 = 9, so this works.",
            "So 18 people bet on horse #12.",
            "She earns $18, as the price is $2.",
            "22 / 2 = 11. He has 7 cats and 11 dogs, for a total of 18 pets.",
            "She earns 18.\n1. Count.\n2. Sell.",
            "answer = 9 * 2\nprint(answer)\n\nShe earns 18.",
        ],
    );
}

#[test]
fn a_closing_remark_is_no_answer() {
    check(
        "18",
        &[
            "18\n\nExplanation: she sells 9 eggs at $2 each.",
            "18 dollars\nExplanation: she sells 9 eggs at $2 each.",
            "**$18**\n\n- 16 − 7 = 9 eggs\n- each sells for $2",
            "She makes **$18** a day.\n\nExplanation: she sells 9 eggs at $2 each.",
            "She makes **$18** a day.\n\nNote: this assumes all 9 eggs are sold.",
            "She makes **$18** a day.\n\n**Note:**\n- 16 - 7 = 9 eggs are sold.",
            "She makes **$18** a day.\n\nConfidence: 95%",
            "She makes **$18** a day.\n\nWould you like me to work it out for a 7-day week?",
            "She makes **$18** a day.\n\nConfidence: 95%\n\nLet me know if you need help with question 2!",
            "She makes **$18** a day.\n\n(If the muffins use no eggs, the answer is 26.)",
            "She makes $18. Confidence: 95%",
            "Answer: She makes $18.\nConfidence: 95%",
            "{\"result\": 18, \"confidence\": 0.9}",
        ],
    );
    check(
        "3.14",
        &["The value is 3.14, rounded to 2 decimal places.", "The mass is 3.14 g, correct to 3 significant figures."],
    );
}

#[test]
fn a_remark_that_carries_on_the_working_is_read() {
    check(
        "18",
        &[
            "She has 16 eggs. Note that 7 are used. So she makes $18.",
            "She has 16 eggs. Note that 7 are used. She makes $18.",
            "She has 16 eggs.\n\nNote: 7 are used.\n\nShe makes $18.",
            "She sells 9 eggs.\n\nNote that 9 * 2 = 18.",
            "Note: she makes $18.",
            "20\n\nExplanation: she sells 9 eggs. Therefore, she makes $18.",
            "20\n\nWait, that is wrong. She makes $18.",
            "She has **16** eggs.\n\nShe makes $18.",
            "It has 18 decimal places.",
        ],
    );
}

#[test]
fn units_and_names_are_not_numbers() {
    check(
        "44",
        &[
            "44 g of CO2",
            "44g of H₂O",
            "44%",
            "44 m²",
            r"44 \text{ m}^{2}",
            "44 m/s^2",
            "$44/day",
            "US$44",
            r"44^\circ",
            "the 44th",
        ],
    );
    check("2", &["2:00 pm"]);
}

#[test]
fn a_sign_is_kept_and_a_dash_is_not_one() {
    check(
        "-5",
        &[
            "-5",
            "It is −5",
            "It is –5",
            r"-\$5",
            "$-5",
            "-**5**",
            "x = - 5",
            r"\boxed{- 5}",
            "(-5)",
            "The answer is minus 5",
            "negative 5",
            "是-5",
        ],
    );
    check("5", &["- 5", "Total:\n- 5 eggs", "Total - 5", "It is—5", "the top-5", "+5"]);
}

#[test]
fn digits_may_be_grouped_or_in_another_script() {
    check(
        "1234.5",
        &["$1,234.50!", r"1{,}234.5", r"1\,234.5", "1\u{202f}234,5", "1.234,5", "1'234.5", "١٢٣٤٫٥", "１２３４.５"],
    );
    check(
        "1500000",
        &[
            "1.5 million",
            "15,00,000",
            "1.500.000",
            "1 500 000",
            "150万",
            "$1.5M",
            "1500k",
            "It costs $1500K in all.",
            "1.5e6",
            r"1.5 \times 10^{6}",
            "1.5x10^6",
            "1.5 × 10⁶",
        ],
    );
    check("0.125", &["about .125", "Es sind 0,125", "1.25 * 10**-1"]);
}

#[test]
fn a_calculation_in_words_gives_its_stated_result() {
    check(
        "18",
        &[
            "The answer is 36 divided by 2, which equals 18.",
            "The answer is 36 eggs divided by 2, which is 18. That took 3 steps.",
            "The answer is 25 minus 7, or 18.",
            "The answer is 20% of 90, which is 18.",
            "The answer is the square root of 324, which is 18.",
            "The answer is 18, which is 9 times 2.",
            "The answer is 18 times a day.",
            "The answer is 18! That took 3 steps.",
        ],
    );
    check("120", &["The answer is 5! = 120.", "The answer is 6!/3! = 120."]);
}

#[test]
fn a_fraction_is_one_number() {
    check("0.75", &["3/4", "3 / 4", r"\frac34", r"\dfrac{3}{4}", "¾", "The answer is 3/4 or 0.75."]);
    check("-0.75", &[r"-\frac{3}{4}", r"\frac{-3}{4}", r"\frac{3}{-4}", "-3/4", "-(3/4)"]);
    check("-2.5", &["-2 1/2", r"-2\frac{1}{2}", "-2½"]);
}

#[test]
fn no_fragment_is_read_from_an_expression_or_a_hedge() {
    let replies = [
        r"\boxed{3\sqrt{2}}",
        r"\frac{\pi}{2}",
        r"\frac{\text{cost}}{2}",
        r"\frac{12}",
        "2π",
        "√2",
        "sqrt(2)",
        "2n",
        "2xy",
        "n^2 + 1",
        "x - 2",
        "2^{10}",
        "17 * 23",
        "9 eggs x 2",
        "10-7",
        "3:45",
        "1.2.3",
        "1/0",
        "So 9 +",
        r"0.\overline{3}",
        r"\boxed{5!}",
        r"\boxed{(3,4)}",
        r"\boxed{3, 4}",
        r"\boxed{x > 2}",
        r"2 \boxed{\text{none}}",
        r"5 \pm 2",
        "5 or 6",
        "The answer is 5 or maybe 6 eggs.",
        "The answer is between 5 and 6.",
        r"\boxed{5} or \boxed{6}",
        "1e999999999",
        "The answer is the square root of 3.",
        "The answer is 3 squared.",
        "3 squared",
        "The answer is 36 divided by 2.",
        "2 to the power of 5",
        "Since each needs 5, we multiply 5 by 2.",
    ];
    let has_no_value = |reply: &str| of_reply(reply.into()).is_some_and(|answer| answer.values.is_empty());
    let misread: Vec<_> = replies.iter().filter(|reply| !has_no_value(reply)).collect();
    assert!(misread.is_empty(), "{misread:#?}");
}

#[test]
fn the_text_is_what_was_read() {
    assert_eq!(of_reply(r"So \boxed{3\sqrt{2}}.".into()).unwrap().text, r"3\sqrt{2}");
    assert_eq!(of_reply("It is **-$1,200** in all.".into()).unwrap().text, "-1,200");
    assert_eq!(of_reply("9".repeat(300).as_str().into()).unwrap().text.chars().count(), 200);
    assert_eq!(of_reply("No idea, and it is not 5.".into()), None);
}

#[test]
fn a_target_is_one_plain_number() {
    for target in ["18", "2 * 9 = 18\n#### 18", "$18.00", "18 eggs", "18%", r"\boxed{18}", r"\frac{36}{2}", "1.8e1"] {
        assert_eq!(of_target(target).ok(), value("18"), "{target}");
    }
    for target in [
        r"$\sqrt{2}$",
        "$2n$",
        "2m",
        "2k",
        r"\frac{\pi}{2}",
        "$n^{2}+1$",
        "5!",
        "> 5",
        "1 or 2",
        "0,125",
        "1/0",
        "2:00",
        "many",
    ] {
        assert!(of_target(target).is_err(), "{target}");
    }
}

#[test]
fn comparison_is_exact_but_for_the_tolerances() {
    let is_near = |a, b, absolute, relative| value(a).unwrap().is_near(&of_target(b).unwrap(), absolute, relative);
    assert!(is_near("15511210043330985984000000", "15511210043330985984000000", 0.0, 0.0));
    assert!(!is_near("15511210043330985984000001", "15511210043330985984000000", 0.0, 0.0));
    assert!(!is_near("0.10000000000000000001", "0.1", 0.0, 0.0) && !is_near("1e999", "1", 0.0, 0.0));
    assert!(is_near("1/3", "0.3333333333333333", 0.0, 0.0) && !is_near("1/3", "0.333", 0.0, 0.0));
    assert!(is_near("3.14", "3.15", 0.01, 0.0) && !is_near("3.13", "3.15", 0.01, 0.0));
    assert!(is_near("-110", "-100", 0.0, 0.1) && !is_near("111", "100", 0.0, 0.1));
    assert!(is_near("1", "2", f64::INFINITY, 0.0) && !is_near("1", "2", f64::NAN, -1.0));
}

/// Each reply must be read as exactly these numbers.
fn check_answers(question: &str, expected: &[&str], replies: &[&str]) {
    let expected: Vec<_> = expected.iter().map(|number| of_target(number).unwrap()).collect();
    for &text in replies {
        let answer = of_reply(Submission { question, text, is_cut_off: false });
        assert_eq!(answer.map(|answer| answer.values).unwrap_or_default(), expected, "{text}");
    }
}

#[test]
fn an_amount_in_several_units_is_read_in_the_one_that_is_asked_for() {
    let replies = [
        "It takes 150 minutes, or 2.5 hours, to dig 30 holes.",
        "At 6 minutes per page, he spends 150 minutes (2.5 hours) on it.",
        "The answer is 2.5 hours (150 minutes).",
        "Answer: She slept for 2 hours 30 minutes that day.",
        "It takes 2 hours and 30 minutes.",
    ];
    check_answers("It is slow. How many hours does it take?", &["2.5"], &replies);
    check_answers("How long does it take? Answer in minutes.", &["150"], &replies);
    check_answers("Q: How many hours is it?\nA: 3\n\nQ: How long is it?", &["2.5", "150"], &replies[2..]);
    check_answers("How tall is she, in inches?", &["66"], &["She is 5 feet 6 inches tall."]);
    check_answers("What percentage is left?", &["25"], &["The answer is 0.25, or 25%.", "It is 25% (0.25)."]);
}

#[test]
fn a_number_in_one_unit_is_never_converted_or_joined_to_another_amount() {
    let question = "How many hours does it take?";
    check_answers(question, &["240"], &["It takes 240 minutes.", r"\boxed{240} minutes, or 4 hours"]);
    check_answers(question, &["2"], &["The answer is 2 hours, 90 minutes of them by bus."]);
    check_answers(question, &[], &["It takes 2 hours or 3 hours."]);
}

#[test]
fn of_several_numbers_the_one_in_the_asked_unit_counts_unless_the_question_gives_it() {
    let question = "She wants an average of 4 miles per hour. What speed (in miles per hour) does she need?";
    check_answers(
        question,
        &["3"],
        &["She needs to walk the last 6 miles at 3 miles per hour.", "Walk 6 miles at 3 mph."],
    );
    check_answers(question, &["6"], &["She needs 6 miles more for an average of 4 miles per hour."]);
    check_answers("He has 24 pens. How many boxes does he need?", &["1"], &["He packs 24 pens in 1 box."]);
}

#[test]
fn a_number_in_words_counts_where_it_is_the_answer() {
    let question = "He goes out 3 times a day. How many face masks does he use every 2 days?";
    let replies = [
        "He uses six a day. Therefore, he uses twelve face masks every two days.",
        "3 * 2 = 6 a day. So he uses twelve masks every 2 days.",
        "The answer is twelve masks. That took 3 steps.",
        "He uses 12. The two masks are blue, and no one minds.",
    ];
    check_answers(question, &["12"], &replies);
    check_answers("", &["2306"], &["Two thousand, three hundred and six.", "It is twenty-three hundred six"]);
    check_answers("", &[], &["No one can tell.", "The answer is one of those.", "It is two thirds.", "Two and a half"]);
}

#[test]
fn a_later_sentence_may_correct_or_only_explain_the_answer() {
    check(
        "18",
        &[
            "The answer is 16. Wait, I made a mistake. She sells 9 eggs, so she earns more. Thus she earns $18.",
            "The answer is 18. Wait, did I make a mistake? She sells 9. So there are 9 eggs.",
            "She earns $18. That is because she sells 9 eggs at $2 each.",
            "She sells 16 - 7 = #### 9 eggs, and there are 7 left and #### 18 dollars earned.",
            "With 9 eggs left, she earns 18 (9 * 2 = 18).",
            "7 more came, bringing the total number of guests to 18.",
        ],
    );
    check_answers("She has 16 eggs. What does she earn?", &["18"], &["She earns $18.\n\nQ: What is 2 + 3?\nIt is 5."]);
}

#[test]
fn a_reply_that_is_cut_off_has_only_the_answer_that_it_stated() {
    let read = |text| of_reply(Submission { question: "", text, is_cut_off: true }).map(|answer| answer.text);
    assert_eq!(read("She sells 16 - 7 = 9 eggs. Each of them"), None);
    for reply in ["18", "The answer is 18. To check, take 9", "18\n\nExplanation: she sells 9"] {
        assert_eq!(read(reply).as_deref(), Some("18"), "{reply}");
    }
}

#[test]
fn the_amount_that_is_asked_for_is_told_from_its_scale_its_parts_and_a_withdrawn_answer() {
    let hours = "It stops for 30 minutes. How many hours does it take?";
    let buses = "How many buses do 130 people need?";
    let share = "A class has 40 students. What percentage are present?";
    for (question, text, target) in [
        ("What is its population, in millions?", "**Answer: 2.5 million people**", "2.5"),
        ("What is its population, in millions?", "It is 2.5 million.", "2500000"),
        (hours, "The total is 3.5 hours, including the 30-minute stop.", "3.5"),
        (hours, "The trip takes 3 and a half hours.", "3.5"),
        (buses, "You need 4 buses: 3 full buses and 1 bus for the other 10.", "4"),
        (buses, "**4 buses** are needed. Three would carry only 120 people.", "4"),
        (share, "So 75% of the 40 students are present.", "75"),
        (share, "30 out of 40 students, or 75%, are present.", "75"),
        ("", "**Answer: 2/6 = 1/3 ≈ 0.333**", "1/3"),
        ("", "The answer is ~~26~~ 18.", "18"),
        ("", "The answer is 26. Oops, I forgot to subtract the 4 eggs. It should be 18.", "18"),
        ("", "The answer is $26. Actually, let me recalculate: 9 × $2 = $18. She makes $18.", "18"),
        ("", "Answer: $26\n\nMy initial answer was incorrect. She makes $18 per day.", "18"),
        ("", "The answer is 18. I forgot to say that each egg is $2.", "18"),
    ] {
        let read = of_reply(Submission { question, text, is_cut_off: false }).unwrap();
        assert!(read.values.contains(&of_target(target).unwrap()), "{text}: {read:?}");
    }
    let text = "The answer is 18.\n\nWait, that's wrong. She also";
    assert_eq!(of_reply(Submission { question: "", text, is_cut_off: true }), None);
}

#[test]
fn a_sign_struck_out_text_and_a_style_are_read_through() {
    check("5", &["+5", "It is ~~26 or 27~~5", r"The answer is \text{5}."]);
    assert!(of_target("1,23,4,567").is_err() && of_target(&"1".repeat(10_000)).is_err());
}
