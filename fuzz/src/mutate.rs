//! Most changes of a byte only break a text's syntax. So two times in three, a value or a line is changed instead.

use std::ops::Range;

#[rustfmt::skip]
const VALUES: [&str; 26] = [
    "0", "1", "2", "-1", "0.5", "255", "65536", "4294967295", "4294967296", "9007199254740991", "9223372036854775807",
    "18446744073709551615", "1e308", "-1e308", "1e-320", "NaN", "null", "true", "false", "[]", "{}", "[[]]", "[{}]",
    "\"\"", "\"é\\u0000\"", "\"../x\"",
];

/// The strings, numbers, words, lists and objects that are not keys. Counts within a string are among them.
fn values(text: &[u8]) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut open = Vec::new();
    let mut at = 0;
    let word =
        |at: usize| at + text[at..].iter().take_while(|it| it.is_ascii_alphanumeric() || b"-._".contains(it)).count();
    while let Some(&byte) = text.get(at) {
        let mut start = at;
        at += 1;
        match byte {
            b'"' => {
                while text.get(at).is_some_and(|byte| !b"\"\n".contains(byte)) {
                    found.extend((text[at - 1] == b':' && text[at].is_ascii_digit()).then(|| at..word(at)));
                    at += if text[at] == b'\\' { 2 } else { 1 };
                }
                at = text.len().min(at + 1);
            }
            b'[' | b'{' => {
                open.push(start);
                continue;
            }
            b']' | b'}' => start = open.pop().unwrap_or(start),
            _ if word(start) > start => at = word(start),
            _ => continue,
        }
        if !text[at..].starts_with(b":") && !text[at..].starts_with(b" =") {
            found.push(start..at);
        }
    }
    found
}

pub fn mutate(data: &mut [u8], size: usize, most: usize, seed: u32) -> usize {
    let mut state = u64::from(seed);
    let mut below = |n: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % n
    };
    let text = &data[..size];
    let values = values(&data[..size]);
    if values.is_empty() || below(3) == 0 {
        return libfuzzer_sys::fuzzer_mutate(data, size, most);
    }
    let [one, other] = [(); 2].map(|()| values[below(values.len())].clone());
    let line = |at: usize| {
        let start = text[..at].iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        start..text[at..].iter().position(|&byte| byte == b'\n').map_or(size, |end| at + end + 1)
    };
    let (range, new) = match below(10) {
        0 => (line(one.start), Vec::new()),
        1 => (line(one.start).start..line(one.start).start, text[line(other.start)].to_vec()),
        2 => (one.end..one.end, [b",", &text[one]].concat()),
        3..=5 => (one, text[other].to_vec()),
        _ => (one, VALUES[below(VALUES.len())].into()),
    };
    let changed = [&text[..range.start], &new, &text[range.end..]].concat();
    let size = changed.len().min(most);
    data[..size].copy_from_slice(&changed[..size]);
    size
}
