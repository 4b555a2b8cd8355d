//! Finds where a judge's reply gives a label a value, and tells the judge's own words from those that it quotes.
//!
//! All text here is in lower case.

/// Who gives a value.
#[derive(Clone, Copy, PartialEq)]
pub enum Voice {
    /// The judge: the label begins a line or a clause.
    Own,
    /// Perhaps the judge. This can contradict the judge's verdict, but can't be it.
    Unclear,
}

pub struct Mention<'a> {
    pub voice: Voice,
    /// The rest of the line after the label, or the next line if the label is a heading.
    pub text: &'a str,
    /// True for a line that begins with `label:`, which is the form that the judge is asked for.
    pub is_formal: bool,
}

/// Words that bring in what someone else wrote.
const REPORTING: &[&str] = &[
    "says", "said", "saying", "writes", "wrote", "claims", "claimed", "states", "stated", "reads", "ends", "ended",
    "contains", "includes", "quote", "quoted", "its", "their", "agent's", "reply's",
];

/// Words that the judge may put before its own label.
const LEADING: &[&str] = &["final", "overall", "my", "our", "the", "so", "thus", "hence", "therefore", "revised"];

/// The tags in which the default prompt shows the judge other people's text.
const TAGS: [(&str, &str); 3] =
    [("<answer>", "</answer>"), ("<reference>", "</reference>"), ("<question>", "</question>")];

/// How many characters on either side of a label are read.
const REACH: usize = 200;

/// Every mention of the label that is not a quotation, in order.
pub fn all<'a>(reply: &'a str, label: &str) -> Vec<Mention<'a>> {
    let lines: Vec<&str> = reply.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let mut mentions = Vec::new();
    // The quoted text may hold a closing tag of its own, so a quotation runs to the last one.
    let last_closings = TAGS.map(|(_, closing)| lines.iter().rposition(|line| line.contains(closing)));
    let mut index = 0;
    while let Some(&line) = lines.get(index) {
        let previous = lines[..index].last().copied().unwrap_or("");
        let following = &lines[index + 1..];
        index += 1;
        let fenced = fence(line).map(|fence| following.iter().take_while(|line| !closes(line, fence)).count());
        let tagged = || {
            let tag = TAGS.iter().position(|tag| opens(line, *tag))?;
            last_closings[tag]?.checked_sub(index)
        };
        if let Some(length) = fenced.or_else(tagged) {
            let block = &following[..length];
            index += length + 1;
            // A judge may also put its own verdict in a block that ends the reply. Tags must hold only `label: value`.
            let is_own = index >= lines.len()
                && (!introduces(previous) || asks_for(previous, label))
                && (fenced.is_some()
                    || (line.starts_with('<') && line.ends_with('>') && block.iter().all(|line| line.contains(':'))));
            if is_own && mentions.is_empty() {
                mentions.extend(block.iter().flat_map(|line| on_line(line, label, None)));
            }
        } else if !line.starts_with('>') {
            let next_line = following.first().copied().filter(|next| !next.starts_with('>'));
            let is_in_backticks = line.starts_with('`') && following.is_empty() && mentions.is_empty();
            let mut found = on_line(if is_in_backticks { line.trim_matches('`') } else { line }, label, next_line);
            if introduces_quotation(previous) || runs_into_quotation(previous, following) {
                found.iter_mut().for_each(|mention| mention.voice = Voice::Unclear);
            }
            mentions.extend(found);
        }
    }
    mentions
}

/// The backticks or tildes with which a line opens a code block.
fn fence(line: &str) -> Option<&str> {
    let mark = line.chars().next().filter(|c| matches!(c, '`' | '~'))?;
    let language = line.trim_start_matches(mark);
    let fence = &line[..line.len() - language.len()];
    (fence.len() >= 3 && !language.contains(mark)).then_some(fence)
}

fn closes(line: &str, fence: &str) -> bool {
    line.starts_with(fence) && line.trim_start_matches(['`', '~']).is_empty()
}

/// Whether the line opens a tag and leaves it open.
fn opens(line: &str, (opening, closing): (&str, &str)) -> bool {
    (line.starts_with(opening) || line.ends_with(opening)) && !line.contains(closing)
}

fn introduces(line: &str) -> bool {
    line.trim_end_matches('*').ends_with(':')
}

/// "Here is my verdict:"
fn asks_for(line: &str, label: &str) -> bool {
    line.contains(label) && !introduces_quotation(line)
}

/// "The reply ends with:"
fn introduces_quotation(line: &str) -> bool {
    introduces(line) && last_words(line).take(4).any(|word| REPORTING.contains(&word) || word == "was")
}

/// "The reply ends with", without a colon. A line that ends in "says" may be a whole sentence, so a verdict that
/// comes next and has nothing `following` it is still the judge's.
fn runs_into_quotation(line: &str, following: &[&str]) -> bool {
    let is_reporting = last_words(line).take(2).any(|word| REPORTING.contains(&word));
    line.ends_with(char::is_alphabetic) && is_reporting && (line.ends_with(" with") || !following.is_empty())
}

fn on_line<'a>(line: &'a str, label: &str, next_line: Option<&'a str>) -> Vec<Mention<'a>> {
    let mut mentions = Vec::new();
    let mut is_in_quotes = false;
    let mut counted_to = 0;
    for (at, _) in line.match_indices(label) {
        let quotation_marks = line[counted_to..at].replace("\\\"", "").matches(['"', '“', '”', '`']).count();
        is_in_quotes ^= quotation_marks % 2 == 1;
        counted_to = at;
        let before = last_chars(&line[..at]);
        let after = first_chars(&line[at + label.len()..]);
        // The quotation marks around the JSON key `"verdict"` quote nothing.
        let is_key = before.ends_with(['"', '`', '\'']) && after.starts_with(['"', '`', '\'']);
        let is_quoted = !is_key && (is_in_quotes || before.ends_with(['\'', '‘']));
        let is_in_word = before.trim_end_matches('_').ends_with(char::is_alphanumeric);
        if is_key && line.starts_with(['{', '"']) {
            // The other fields of a JSON object are no part of the key's sentence.
            mentions.extend(mention("", after, next_line));
        } else if !is_quoted && !is_in_word {
            mentions.extend(mention(before, after, next_line));
        }
    }
    mentions
}

/// The mention made by a label between `before` and `after`, if it is given a value there.
fn mention<'a>(before: &str, after: &'a str, next_line: Option<&'a str>) -> Option<Mention<'a>> {
    const LINKS: &[&str] = &[":", "：", "is:", "is ", "=", "- ", "– ", "—", ">", "|"];
    let after = after.trim_start_matches(['*', '_', '`', '"', '\'', ' ']);
    let begins_line = last_words(before).all(|word| LEADING.contains(&word));
    let is_heading = begins_line && after.is_empty();
    let text = if is_heading { "" } else { LINKS.iter().find_map(|link| after.strip_prefix(link))? };
    let below = next_line.filter(|_| bare(text).is_empty());
    // The 1 that begins a numbered list is no rating.
    let begins_list = match below {
        Some(line) => is_item(line, '1'),
        None => is_item(text, '1') && next_line.is_some_and(|line| is_item(line, '2')),
    };
    if begins_list {
        return None;
    }
    let text = below.map_or(text, first_chars);
    Some(Mention { voice: voice(before)?, text, is_formal: begins_line && after.starts_with([':', '：']) })
}

/// Whether the text is the item of a list that has this number: "1. It is clear".
fn is_item(text: &str, number: char) -> bool {
    bare(first_chars(text)).strip_prefix(number).is_some_and(|rest| rest.starts_with(". ") || rest.starts_with(") "))
}

/// Who is speaking, judging by the text before the label. `None` if it is someone else.
fn voice(before: &str) -> Option<Voice> {
    let sentence = before.rsplit(['.', '!', '?', '。']).next().unwrap_or(before);
    let clause = sentence.rsplit([',', ';', '—']).next().unwrap_or(sentence);
    let follows = |text: &str, words: &[&str]| last_words(text).take(2).any(|word| words.contains(&word));
    if follows(clause, &["my"]) {
        Some(Voice::Own)
    } else if follows(clause, REPORTING) {
        None
    } else if follows(sentence, REPORTING) || before.ends_with("</") {
        Some(Voice::Unclear)
    } else {
        let begins_clause = last_words(clause).all(|word| LEADING.contains(&word));
        Some(if begins_clause { Voice::Own } else { Voice::Unclear })
    }
}

/// The text without the markup and the punctuation around it.
pub fn bare(text: &str) -> &str {
    let is_markup = |c: char| c.is_whitespace() || "*_`#<>|\"'“”[]✅❌✓✗".contains(c);
    text.trim_start_matches(is_markup).trim_end_matches(|c| is_markup(c) || ".!,。".contains(c))
}

/// The words at the end of a text, from the last to the first.
fn last_words(text: &str) -> impl Iterator<Item = &str> {
    let pieces = last_chars(text).rsplit(|c: char| !c.is_alphabetic() && c != '\'');
    pieces.filter(|piece| piece.contains(char::is_alphabetic))
}

fn first_chars(text: &str) -> &str {
    text.char_indices().nth(REACH).map_or(text, |(at, _)| &text[..at])
}

fn last_chars(text: &str) -> &str {
    text.char_indices().nth_back(REACH).map_or(text, |(at, _)| &text[at..])
}
