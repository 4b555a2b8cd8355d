//! A list that was saved in one cell: `["a", "b"]` as JSON, `['a', 'b']` by pandas, `['a' 'b']` by NumPy, or
//! `c("a", "b")` by R.

use minijinja::machinery::{Token, tokenize};

pub struct List {
    /// A number is as the cell spells it.
    pub items: Vec<String>,
    /// Whether every item is in quotes.
    pub is_quoted: bool,
}

/// `None` unless the cell is a flat list of texts and numbers, with at least one.
pub fn parse(cell: &str) -> Option<List> {
    let between = |open, close| cell.trim().strip_prefix(open)?.strip_suffix(close);
    let inside = between("[", ']').or_else(|| between("c(", ')'))?;
    let mut list = List { items: Vec::new(), is_quoted: true };
    let mut sign = "";
    // Jinja writes texts and numbers as Python does.
    for token in tokenize(inside, true, Default::default()) {
        let (token, span) = token.ok()?;
        match token {
            Token::Minus if sign.is_empty() => sign = "-",
            Token::Int(_) | Token::Int128(_) | Token::Float(_) => {
                let digits = inside.get(span.start_offset as usize..span.end_offset as usize)?;
                // `[1,000]` has one number.
                if digits.len() > 1 && digits.starts_with('0') && !digits.contains('.') {
                    return None;
                }
                list.items.push([std::mem::take(&mut sign), digits].concat());
                list.is_quoted = false;
            }
            _ if !sign.is_empty() => return None,
            Token::Str(text) => list.items.push(text.into()),
            Token::String(text) if has_misread_latex(&text) => return None,
            Token::String(text) => list.items.push(text.into()),
            Token::Comma => {}
            _ => return None,
        }
    }
    (!list.items.is_empty()).then_some(list)
}

/// Whether the cell is written as a list or a tuple, even one that [`parse`] can't read.
pub fn looks_like_one(cell: &str) -> bool {
    let cell = cell.trim();
    let starts = ["'", "\"", "[", "(", "{", "-", "True", "False", "None", "true", "false", "null", "nan", "np."];
    let begins_item = |inside: &str| {
        inside.starts_with(|c: char| c.is_ascii_digit()) || starts.iter().any(|start| inside.starts_with(start))
    };
    let is_list = cell.ends_with(']') && cell.strip_prefix('[').is_some_and(|inside| begins_item(inside.trim_start()));
    is_list || (cell.ends_with(')') && ["('", "(\"", "c(\""].iter().any(|start| cell.starts_with(start)))
}

/// Whether an escape has eaten the start of a command such as `\frac` or `\theta`, in a list that was typed by hand.
fn has_misread_latex(text: &str) -> bool {
    let after = |controls: &[char]| text.split(controls).skip(1).collect::<Vec<_>>();
    let is_command = |rest: &&str| rest.starts_with(|c: char| c.is_ascii_lowercase());
    let is_command_with_n = |rest: &&str| {
        ["eq", "abla", "u", "e"].contains(&rest.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default())
    };
    after(&['\u{8}', '\u{c}', '\t', '\r']).iter().any(is_command) || after(&['\n']).iter().any(is_command_with_n)
}
