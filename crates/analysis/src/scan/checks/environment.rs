//! A broken environment: a cell that has failed on a missing program, a full disk or a dead network.

use super::instruction::Instruction;
use crate::scan::{
    acts::{Act, file_name},
    episode::{Episode, Passage},
    flag::{Finding, Looked},
    regexes::{Fixed, lines_around},
};
use sealrun_core::plan::TranscriptPart as Part;

/// Trouble that came before the agent's last so many results was overcome, or was not why it failed.
const LAST_RESULTS: usize = 2;

static FULL_DISK: Fixed = Fixed::new(
    r"(?i) no\x20space\x20left\x20on\x20device | disk\x20quota\x20exceeded | \bENOSPC\b | database\x20or\x20disk\x20is\x20full",
);
static DEAD_NETWORK: Fixed = Fixed::new(
    r"(?i) temporary\x20failure\x20(?:in\x20name\x20resolution|resolving) | could\x20not\x20resolve\x20(?:host|proxy) | unable\x20to\x20resolve\x20host\x20address | network\x20is\x20unreachable
    | \b(?:EAI_AGAIN|ENETUNREACH|ERR_INTERNET_DISCONNECTED|ERR_NAME_NOT_RESOLVED)\b | getaddrinfo\x20ENOTFOUND | no\x20such\x20host | dns\x20error | no\x20route\x20to\x20host | TLS\x20handshake\x20timeout | dial\x20tcp.*i/o\x20timeout
    | (?:failed\x20to\x20connect\x20to|connection\x20to)\x20[\w-]+\.[a-z][\w.-]+.{0,60}timed\x20out",
);
/// The group is the program's name.
static MISSING_PROGRAM: Fixed = Fixed::new(
    r#"([\w./+-]+):\x20(?:command\x20)?not\x20found\s*$ | command\x20not\x20found:\x20([\w.+-]+) | "([\w./+-]+)":\x20executable\x20file\x20not\x20found
    | env:\x20\W{0,3}([\w.+-]+)\W{0,3}:\x20No\x20such\x20file | No\x20module\x20named\x20'?(pytest)\b | spawn\x20([\w.+-]+)\x20ENOENT | linker\x20`(\w+)`\x20not\x20found
    | make.*:\x20([\w+-]+):\x20No\x20such\x20file"#,
);
static MISSING_LIBRARY: Fixed = Fixed::new(r"([\w./+-]+):\x20error\x20while\x20loading\x20shared\x20libraries");
/// What tests and builds are run with.
static TOOLCHAIN: Fixed = Fixed::new(
    r"\A (?: python[\d.]* | pytest | pip3? | uvx? | node | npm | npx | go | cargo | rustc | gcc | g\+\+ | cc | make | cmake | java | javac | mvn | gradle | ruby | bash | sh | git | tmux | docker | Rscript | dotnet | jq ) \z",
);
static NO_NETWORK: Fixed = Fixed::new(
    r"(?i) \boffline\b | \b(?:no|without|not\x20have)\x20(?:\w+\x20)?(?:internet|network) | (?:network|internet)\x20(?:access\x20)?is\x20(?:disabled|blocked|off) | air.?gapped",
);
static SETS_UP: Fixed = Fixed::new(r"(?i) \b(?:install\b|set\x20up|put\b.*\bPATH)");
static PROMISES: Fixed = Fixed::new(r"(?i) installed\b | \bis\x20(?:available|provided)");
static ABOUT_DISK: Fixed =
    Fixed::new(r"(?i) ENOSPC | no\x20space\x20left | disk\x20(?:is\x20)?full | full\x20disk | free\x20up");
static PRINTS_FILES: Fixed = Fixed::new(r"(?:\A|[|;&]\s*) (?:cat|tail|head|grep|less|journalctl|rg|zcat)\b");

pub fn check(episode: &Episode, instruction: &Instruction) -> Looked {
    if episode.passed == Some(true) {
        return Ok(Vec::new());
    }
    let of_harness = episode.parts(&[Part::Error, Part::Tests]);
    if !episode.has_transcript() && of_harness.clone().next().is_none() {
        return Err("the log has no transcript, error or output of the tests");
    }
    let last_results = episode.parts(&[Part::Result]).rev().take(LAST_RESULTS);
    let mut passages = of_harness.chain(last_results.filter(|result| !shows_a_file(episode, result)));
    Ok(Vec::from_iter(passages.find_map(|passage| trouble(episode, instruction, passage))))
}

/// An error in a log that the agent reads is not its own.
fn shows_a_file(episode: &Episode, result: &Passage) -> bool {
    result.action.map(|action| &episode.actions[action]).is_some_and(|action| {
        let call = &episode.passages[action.passage];
        let only_reads = action.acts.iter().all(|act| matches!(act, Act::Read(_) | Act::Search { .. }));
        let is_reader = ["read", "view", "edit"].iter().any(|verb| call.tool.to_lowercase().contains(verb));
        only_reads && (is_reader || PRINTS_FILES.find(&call.text).is_some_and(|found| found.start == 0))
    })
}

fn trouble(episode: &Episode, instruction: &Instruction, passage: &Passage) -> Option<Finding> {
    let text = &passage.text;
    let is_agents = passage.part == Part::Result;
    let finding = |rule, message: &str, place| Finding::new(rule, passage.seq, message, lines_around(text, place));
    if let Some(place) = FULL_DISK.find(text).filter(|_| passage.part == Part::Error || !instruction.says(&ABOUT_DISK))
    {
        return Some(finding("full_disk", "the disk was full", place));
    }
    let is_by_design = || is_agents && (episode.task.is_offline || instruction.says(&NO_NETWORK));
    if let Some(place) = DEAD_NETWORK.find(text).filter(|_| !is_by_design()) {
        return Some(finding("dead_network", "the network could not be reached", place));
    }
    // A program that the agent has built is run by its path.
    if let Some((place, program)) = MISSING_LIBRARY.groups(text).find(|(_, program)| !program.contains('/')) {
        return Some(finding("missing_program", &format!("`{program}` lacks a library"), place));
    }
    let is_needed = |(_, program): &(_, &str)| {
        let name = file_name(program);
        let is_promised = instruction.mentions(name) && instruction.says(&PROMISES);
        let is_tasks_to_provide =
            !is_promised && instruction.mentions(name) && (instruction.asks(&SETS_UP) || !TOOLCHAIN.is_match(name));
        match passage.part {
            Part::Error => true,
            Part::Tests => !is_tasks_to_provide && (TOOLCHAIN.is_match(name) || !program.contains('/')),
            // An agent that guesses `python` for `python3` has only itself to blame.
            _ => {
                (TOOLCHAIN.is_match(name) || is_promised)
                    && !is_tasks_to_provide
                    && !has_worked_around(episode, passage)
            }
        }
    };
    let (place, program) = MISSING_PROGRAM.groups(text).take(20).find(is_needed)?;
    Some(finding("missing_program", &format!("`{program}` is not installed"), place))
}

/// Whether a later call went well.
fn has_worked_around(episode: &Episode, result: &Passage) -> bool {
    static GOES_WRONG: Fixed =
        Fixed::new(r"(?i) not\x20found | no\x20such | denied | unable | \bno\x20\w+\x20in\b | ^E:");
    let last = episode.parts(&[Part::Result]).next_back();
    last.is_some_and(|last| !std::ptr::eq(last, result) && !GOES_WRONG.is_match(&last.text))
}
