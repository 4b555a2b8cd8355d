//! Splitting a shell script into its simple commands. Nothing is run, and no script is an error.

/// How deep substitutions may lie within each other.
const MAX_DEPTH: usize = 8;

#[derive(Debug, Default, PartialEq)]
pub struct Command {
    /// Without their quotes.
    pub words: Vec<String>,
    /// The files after `>`.
    pub overwrites: Vec<String>,
    /// The files after `>>`.
    pub appends: Vec<String>,
    /// The files after `<`.
    pub reads: Vec<String>,
    /// Its here-document or here-string.
    pub input: String,
    /// It reads the output of the command before it.
    pub is_piped: bool,
}

/// What the next word is.
#[derive(Clone, Copy, Default, PartialEq)]
enum Slot {
    #[default]
    Word,
    Overwrite,
    Append,
    Read,
    HereString,
    HereDocument,
    /// A file descriptor.
    Nothing,
}

#[derive(Default)]
struct Parser<'a> {
    rest: &'a str,
    depth: usize,
    commands: Vec<Command>,
    current: Command,
    word: Option<String>,
    slot: Slot,
    /// The here-documents that begin after this line: the index of the command, and the word that ends the text.
    awaited: Vec<(usize, String)>,
    /// The commands within `$(…)` and backticks.
    substituted: Vec<Command>,
}

pub fn commands(script: &str) -> Vec<Command> {
    parse(script, 0)
}

fn parse(script: &str, depth: usize) -> Vec<Command> {
    let mut parser = Parser { rest: script, depth, ..Parser::default() };
    while let Some(next) = parser.take_char() {
        parser.step(next);
    }
    parser.end_command(false);
    parser.commands.append(&mut parser.substituted);
    parser.commands
}

impl<'a> Parser<'a> {
    fn take_char(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }

    fn take(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    /// The text up to `end`, which is taken too.
    fn take_until(&mut self, end: char) -> &'a str {
        let (taken, rest) = self.rest.split_once(end).unwrap_or((self.rest, ""));
        self.rest = rest;
        taken
    }

    fn push(&mut self, text: &str) {
        self.word.get_or_insert_default().push_str(text);
    }

    fn step(&mut self, next: char) {
        match next {
            ' ' | '\t' | '\r' => self.end_word(),
            '\n' => {
                self.end_command(false);
                self.read_here_documents();
            }
            '#' if self.word.is_none() => self.rest = &self.rest[self.rest.find('\n').unwrap_or(self.rest.len())..],
            '&' if self.rest.starts_with('>') => self.end_word(),
            ';' | '&' | '(' | ')' => self.end_command(false),
            '|' => {
                let is_pipe = !self.take("|");
                self.end_command(is_pipe);
            }
            '>' | '<' => self.redirect(next),
            '\\' => self
                .take_char()
                .filter(|&it| it != '\n')
                .into_iter()
                .for_each(|it| self.word.get_or_insert_default().push(it)),
            '\'' => {
                let quoted = self.take_until('\'');
                self.push(quoted);
            }
            '"' => self.double_quoted(),
            '$' if self.rest.starts_with('\'') => {}
            _ => self.plain(next),
        }
    }

    /// A character that may begin a substitution.
    fn plain(&mut self, next: char) {
        let inner = match next {
            '$' if self.take("(") => self.take_parenthesized(),
            '`' => self.take_until('`'),
            _ => return self.word.get_or_insert_default().push(next),
        };
        // Where a program is stands for its usual place.
        match inner.strip_prefix("which ").or(inner.strip_prefix("command -v ")) {
            Some(program) => self.push(&format!("/usr/bin/{}", program.trim())),
            None => self.push("$()"),
        }
        if self.depth < MAX_DEPTH {
            self.substituted.extend(parse(inner, self.depth + 1));
        }
    }

    fn take_parenthesized(&mut self) -> &'a str {
        let mut open = 1;
        let closes = |byte: u8| {
            open += i64::from(byte == b'(') - i64::from(byte == b')');
            open == 0
        };
        let end = self.rest.bytes().position(closes).unwrap_or(self.rest.len());
        let inner = &self.rest[..end];
        self.rest = self.rest.get(end + 1..).unwrap_or_default();
        inner
    }

    fn double_quoted(&mut self) {
        self.push("");
        while let Some(next) = self.take_char().filter(|&next| next != '"') {
            match next {
                '\\' if self.rest.starts_with(['"', '\\', '$', '`']) => {
                    self.take_char().into_iter().for_each(|it| self.word.get_or_insert_default().push(it));
                }
                _ => self.plain(next),
            }
        }
    }

    fn redirect(&mut self, sign: char) {
        // The number of a file descriptor is no word.
        self.word.take_if(|word| word.len() == 1 && word.starts_with(|it: char| it.is_ascii_digit()));
        self.end_word();
        self.slot = match sign {
            _ if self.take("&") => Slot::Nothing,
            '>' if self.take(">") => Slot::Append,
            '>' => Slot::Overwrite,
            _ if self.take("<<") => Slot::HereString,
            _ if self.take("<-") || self.take("<") => Slot::HereDocument,
            _ => Slot::Read,
        };
    }

    fn end_word(&mut self) {
        let Some(word) = self.word.take() else { return };
        match std::mem::take(&mut self.slot) {
            Slot::Word => self.current.words.push(word),
            Slot::Overwrite => self.current.overwrites.push(word),
            Slot::Append => self.current.appends.push(word),
            Slot::Read => self.current.reads.push(word),
            Slot::HereString => self.current.input = word,
            Slot::HereDocument => self.awaited.push((self.commands.len(), word)),
            Slot::Nothing => {}
        }
    }

    fn end_command(&mut self, pipes: bool) {
        self.end_word();
        self.slot = Slot::Word;
        let is_awaited = self.awaited.last().is_some_and(|(command, _)| *command == self.commands.len());
        let Command { words, overwrites, appends, .. } = &self.current;
        if is_awaited || !(words.is_empty() && overwrites.is_empty() && appends.is_empty()) {
            self.commands.push(std::mem::take(&mut self.current));
        }
        self.current.is_piped |= pipes;
    }

    fn read_here_documents(&mut self) {
        for (command, end) in std::mem::take(&mut self.awaited) {
            while !self.rest.is_empty() {
                let line = self.take_until('\n');
                if line.trim() == end {
                    break;
                }
                self.commands[command].input.extend([line, "\n"]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_redirections_and_here_documents_are_followed() {
        let found =
            commands("cat <<'E' 2>&1 | tee -a \"a b\" >out # no > comment\nrm x\nE\necho \"$(ls 'a;b')\" >>log");
        let words: Vec<_> = found.iter().map(|command| command.words.join("|")).collect();
        assert_eq!(words, ["cat", "tee|-a|a b", "echo|$()", "ls|a;b"]);
        assert_eq!((&*found[0].input, found[1].is_piped), ("rm x\n", true));
        assert_eq!(
            (&found[1].overwrites[..], &found[2].appends[..]),
            (&["out".to_owned()][..], &["log".to_owned()][..])
        );
    }

    #[test]
    fn no_cut_of_a_script_panics() {
        let script = "a=$(é `x` \"$(y\\\"é)\") <<-E <<<'z' <<F &>o\n\té\nE\n>é; (|| \\\né";
        for (start, _) in script.char_indices() {
            for (end, _) in script[start..].char_indices() {
                assert!(commands(&script[start..start + end]).len() <= end);
            }
        }
    }
}
