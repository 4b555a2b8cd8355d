//! Turns Markdown, LaTeX and tags into plain text with one spelling for each symbol.
//!
//! `**Total:** \(-\$1{,}000\)` becomes `Total: -1,000`. Boxes and bold type say which part is the answer, so they
//! stay in the text as the characters below.

use super::{
    latex::{self, Meaning},
    script,
};
use unicode_normalization::UnicodeNormalization;

// These are Unicode noncharacters, which are set aside for a program's internal use.
pub const BOX_START: char = '\u{fdd0}';
pub const BOX_END: char = '\u{fdd1}';
/// Turns bold type on or off.
pub const BOLD: char = '\u{fdd2}';

/// The length in bytes beyond which text in brackets is not taken for a tag or a setting.
const LONGEST_TAG: usize = 80;

pub fn plain(text: &str) -> String {
    let mut cleaner = Cleaner { rest: text, plain: String::with_capacity(text.len()), closers: Vec::new() };
    while let Some(c) = cleaner.take() {
        cleaner.clean(c);
    }
    cleaner.plain
}

struct Cleaner<'a> {
    rest: &'a str,
    plain: String,
    /// What to write for each closing brace that is still to come.
    closers: Vec<Option<char>>,
}

impl Cleaner<'_> {
    fn take(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let c = chars.next();
        self.rest = chars.as_str();
        c
    }

    /// Skips `prefix` if it comes next.
    fn skip(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).inspect(|rest| self.rest = rest).is_some()
    }

    fn clean(&mut self, c: char) {
        match c {
            '\\' => self.command(),
            '<' => self.tag(),
            '*' => self.stars(),
            '_' => self.underscore(),
            '~' if self.skip_struck_out() => self.keep_words_apart(),
            '{' if self.skip(",}") => self.plain.push(','),
            '{' if self.skip(".}") => self.plain.push('.'),
            '{' => self.open(Some('{'), Some('}')),
            '}' => match self.closers.pop().flatten() {
                Some(closer) => self.plain.push(closer),
                None => self.keep_words_apart(),
            },
            '^' if self.skip(r"\circ") || self.skip(r"{\circ}") => self.plain.push('°'),
            '&' if self.rest.starts_with(['=', '\\']) => {}
            '`' | '\r' | '\u{200b}' | '\u{feff}' | BOX_START | BOX_END | BOLD => self.keep_words_apart(),
            c if script::is_currency(c) => self.money(),
            c if c.is_ascii() => self.plain.push(c),
            c if superscript(c).is_some() => self.exponent(c),
            c => respell(c, &mut self.plain),
        }
    }

    /// Skips the rest of `~~26~~`, after its first tilde.
    fn skip_struck_out(&mut self) -> bool {
        let Some(inside) = self.rest.strip_prefix('~').filter(|it| !it.starts_with([' ', '~'])) else { return false };
        let on_line = inside.char_indices().take(LONGEST_TAG).take_while(|&(_, c)| c != '\n');
        let end = on_line.map(|(at, _)| at).find(|&at| inside[at..].starts_with("~~"));
        end.inspect(|end| self.rest = &inside[end + 2..]).is_some()
    }

    /// Keeps the two sides of removed markup from joining, as those of `US$5` would.
    fn keep_words_apart(&mut self) {
        if self.plain.ends_with(char::is_alphanumeric) && self.rest.starts_with(char::is_alphanumeric) {
            self.plain.push(' ');
        }
    }

    /// Reads what follows a currency sign, where `$5M` is five million. In LaTeX's `$5M$`, the `M` is a unit.
    fn money(&mut self) {
        const SCALES: [(&str, &str); 5] =
            [("K", " thousand"), ("M", " million"), ("m", " million"), ("B", " billion"), ("bn", " billion")];
        self.keep_words_apart();
        let after_digits = self.rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let digits = &self.rest[..self.rest.len() - after_digits.len()];
        let scaled = SCALES.iter().find_map(|(suffix, word)| Some((after_digits.strip_prefix(suffix)?, *word)));
        let is_prose = |rest: &str| {
            let mut next = rest.trim_start_matches(' ').chars();
            !rest.starts_with(char::is_alphanumeric) && next.next().is_none_or(|c| !"$\\+-=^_<>".contains(c))
        };
        if let Some((rest, word)) = scaled.filter(|(rest, _)| digits.ends_with(char::is_numeric) && is_prose(rest)) {
            self.plain.extend([digits, word]);
            self.rest = rest;
        }
    }

    fn open(&mut self, opener: Option<char>, closer: Option<char>) {
        self.plain.extend(opener);
        self.closers.push(closer);
        self.keep_words_apart();
    }

    /// Reads what follows a backslash.
    fn command(&mut self) {
        // Inside a JSON string, a command's backslash is doubled and a line break is `\n`.
        if self.rest.strip_prefix('\\').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_lowercase())) {
            return;
        }
        let letters = self.rest.bytes().take_while(u8::is_ascii_alphabetic).count();
        let length = letters.max(self.rest.chars().next().map_or(0, char::len_utf8));
        let (name, rest) = self.rest.split_at(length);
        let meaning = latex::meaning(name);
        if matches!(meaning, Meaning::Mathematics) && name != "nu" && self.skip("n") {
            return self.plain.push('\n');
        }
        self.rest = rest;
        let has_argument = matches!(meaning, Meaning::Box | Meaning::Bold | Meaning::Style | Meaning::Setting)
            && (self.skip("{") || self.skip(" {"));
        match meaning {
            Meaning::Box if has_argument => self.open(Some(BOX_START), Some(BOX_END)),
            Meaning::Bold if has_argument => self.open(Some(BOLD), Some(BOLD)),
            Meaning::Style if has_argument => self.open(None, None),
            Meaning::Setting if has_argument => self.rest = split_tag(self.rest, "}").map_or(self.rest, |(_, r)| r),
            Meaning::Text(text) if !text.is_empty() => self.plain.push_str(text),
            Meaning::Mathematics => self.plain.extend(["\\", name]),
            _ => self.keep_words_apart(),
        }
    }

    /// Reads what follows a `<`.
    fn tag(&mut self) {
        // GSM8K's solutions carry notes for a calculator: `<<9*2=18>>`.
        if let Some((_, rest)) = self.rest.strip_prefix('<').and_then(|note| split_tag(note, ">>")) {
            self.rest = rest;
            return self.keep_words_apart();
        }
        let is_name =
            |name: &str| name.len() > 1 && name.chars().all(|c| c.is_ascii_alphanumeric() || "/|_".contains(c));
        let tag = split_tag(self.rest, ">").filter(|(name, _)| is_name(name) || ["b", "i", "p"].contains(name));
        let Some((name, rest)) = tag else { return self.plain.push('<') };
        self.rest = rest;
        match name.to_ascii_lowercase().as_str() {
            "answer" | "final_answer" | "|begin_of_box|" => self.plain.push(BOX_START),
            "/answer" | "/final_answer" | "|end_of_box|" => self.plain.push(BOX_END),
            "b" | "/b" | "strong" | "/strong" => self.plain.push(BOLD),
            "i" | "/i" | "em" | "/em" | "/sup" | "/sub" => self.keep_words_apart(),
            "sup" => self.plain.push('^'),
            "sub" => self.plain.push('_'),
            _ => self.plain.push('\n'),
        }
    }

    /// Reads a run of stars, which is emphasis, a bullet, a product or a power.
    fn stars(&mut self) {
        let is_double = self.skip("*");
        self.rest = self.rest.trim_start_matches('*');
        let after_operand = self.plain.ends_with(|c: char| c.is_ascii_digit() || c == ')');
        let unsigned = self.rest.strip_prefix('-').unwrap_or(self.rest);
        let before_operand = unsigned.starts_with(|c: char| c.is_ascii_digit() || (c == '(' && !is_double));
        let after_text = self.plain.strip_suffix(' ').is_some_and(|text| !text.ends_with(char::is_whitespace));
        let between_spaces = after_text && self.rest.starts_with(' ');
        let after_word = self.plain.ends_with(char::is_alphabetic);
        if between_spaces || (before_operand && (after_operand || (after_word && !is_double))) {
            self.plain.push(if is_double { '^' } else { '×' });
        } else if is_double {
            self.plain.push(BOLD);
        } else {
            self.keep_words_apart();
        }
    }

    /// An underscore is emphasis, except inside a name such as `x_1`.
    fn underscore(&mut self) {
        let name_goes_on = self.rest.starts_with(|c: char| c.is_alphanumeric() || c == '{');
        if self.skip("_") {
            self.plain.push(BOLD);
        } else if self.plain.ends_with(char::is_alphanumeric) && name_goes_on {
            self.plain.push('_');
        }
    }

    /// Writes `⁻²` as `^{-2}`.
    fn exponent(&mut self, first: char) {
        let rest = self.rest.trim_start_matches(|c| superscript(c).is_some());
        let others = &self.rest[..self.rest.len() - rest.len()];
        self.plain.push_str("^{");
        self.plain.extend([first].into_iter().chain(others.chars()).filter_map(superscript));
        self.plain.push('}');
        self.rest = rest;
    }
}

/// The text before and after `end`, if `end` is near and on the same line.
fn split_tag<'a>(text: &'a str, end: &str) -> Option<(&'a str, &'a str)> {
    let mut near = text.char_indices().take_while(|&(at, c)| at < LONGEST_TAG && c != '\n');
    near.find_map(|(at, _)| Some((&text[..at], text[at..].strip_prefix(end)?)))
}

fn superscript(c: char) -> Option<char> {
    "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺ⁿ".chars().zip("0123456789-+n".chars()).find(|&(raised, _)| raised == c).map(|(_, plain)| plain)
}

/// Writes the usual spelling of a character that is not ASCII.
fn respell(c: char, plain: &mut String) {
    let compatible = || c.nfkd();
    match c {
        '。' | '।' => plain.push_str(". "),
        '，' | '、' | '،' => plain.push_str(", "),
        '：' => plain.push_str(": "),
        '٫' => plain.push('.'),
        '٬' => plain.push(','),
        '⁄' | '∕' => plain.push('/'),
        '·' | '⋅' | '∗' => plain.push('×'),
        '’' | '‘' => plain.push('\''),
        '“' | '”' | '「' | '」' | '«' | '»' => plain.push('"'),
        // The keycap of `1️⃣` numbers an item, as `1)` does.
        '\u{20e3}' => plain.push(')'),
        '\u{fe0f}' => {}
        '【' => plain.push('['),
        '】' => plain.push(']'),
        'π' => plain.push_str(r"\pi "),
        '√' | '∛' => plain.push_str(r"\sqrt "),
        '∞' => plain.push_str(r"\infty "),
        '¼'..='¾' | '⅐'..='⅞' => {
            plain.push_str(r"\frac{");
            plain.push_str(&compatible().collect::<String>().replace('⁄', "}{"));
            plain.push('}');
        }
        c if script::is_minus(c) => plain.push('-'),
        c if c.is_whitespace() => plain.push(' '),
        // Subscripts, full-width forms and mathematical alphabets.
        '₀'..='₉' | '！'..='～' | '\u{1d400}'..='\u{1d7ff}' => plain.extend(compatible()),
        c => plain.push(script::ascii_digit(c).unwrap_or(c)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn latex_becomes_the_symbols_that_it_stands_for() {
        let spelled = plain(r#"\div\pm\approx\le\ge\ne\to\dots\circ\mu\Omega\%\&\#\_\"\{\}\displaystyle\newline"#);
        assert_eq!(spelled, "÷±≈≤≥≠→…° μ Ω%&#_\"[]\n");
        assert_eq!(plain(r"\begin{array}\color{red}1{.}5^\circ &= 2^{\circ} & x"), "1.5° = 2° & x");
        assert_eq!(plain("10<sup>3</sup> x<sub>2</sub> 1<i>2"), "10^3 x_2 1 2");
    }
}
