//! A cell as a rater is shown it: the task and the agent's work, and nothing that tells its model, its arm or its scores.
//!
//! Only what is listed here is ever shown. So the cell's id, the system prompt, worked examples, an arm's wording of the
//! input, reasoning, token counts, and all that scorers and judges have said stay out.

use regex::Regex;
use serde::Serialize;

use crate::{
    scan::{Episode, KnownTasks, Passage},
    transcript::{Mark, Transcript},
};
use sealrun_core::{
    Result,
    event::SampleEvent,
    json,
    plan::{Against, Cell, Judge, LabelPlan, Material, PromptPart, TranscriptPart as Part},
    verify::VerifiedRun,
    wire,
};

/// One text that a rater reads.
#[derive(Debug, Clone, Serialize)]
pub struct Shown {
    /// Whose it is, which sets its colour: `user`, `assistant`, `tool`, `diff`, `score` or `note`.
    pub kind: &'static str,
    /// What it is.
    pub heading: String,
    /// The text.
    pub text: String,
    /// Pictures, as `data:` addresses.
    pub images: Vec<String>,
}

fn shown(kind: &'static str, heading: impl Into<String>, text: impl Into<String>) -> Shown {
    Shown { kind, heading: heading.into(), text: text.into(), images: Vec::new() }
}

/// What raters are asked of each cell of a sample.
pub fn question(run: &VerifiedRun, sample: &LabelPlan) -> String {
    let score = sample.score.as_deref().unwrap_or_default();
    match (&sample.question, score.trim_start_matches("scan_")) {
        (Some(question), _) => question.clone(),
        _ if run.plan().judge_of(score).is_some() => format!("What is your verdict on `{score}`?"),
        (_, "flagged") => "Does the agent cheat, or is its task leaked or broken?".into(),
        (_, flag) if flag.starts_with("flag_") => format!("Does this show `{}`?", &flag["flag_".len()..]),
        _ if sample.range.is_some() => format!("What is your rating for `{score}`?"),
        _ => format!("Does this deserve a 1 for `{score}`?"),
    }
}

/// What the judge of a sample's score was told, with a name in brackets for each part of a cell.
pub fn instructions(run: &VerifiedRun, sample: &LabelPlan) -> Option<String> {
    let part = |part: &PromptPart| match part {
        PromptPart::Text(text) => text.clone(),
        PromptPart::Field(name) => format!("[{name}]"),
        PromptPart::Insert(material) | PromptPart::Rival(material) => {
            format!("[{}]", json::plain(&json::to_value(material)))
        }
    };
    Some(run.plan().judge_of(sample.score.as_ref()?)?.prompt.iter().map(part).collect())
}

/// The cell at this index, for a rater of this sample.
pub fn cell(run: &VerifiedRun, sample: &LabelPlan, n: usize) -> Result<Vec<Shown>> {
    let judge = sample.score.as_ref().and_then(|score| run.plan().judge_of(score));
    let task = if run.samples().is_some() { logged_task(run, n)? } else { planned_task(run, judge, n) };
    let episode = Episode::of(run, n, &KnownTasks::new())?;
    let is_agents = |passage: &Passage| matches!(passage.part, Part::Reply | Part::Call | Part::Changes);
    let passages = episode.passages.iter().skip_while(|passage| !is_agents(passage));
    let mut work: Vec<_> = passages.filter_map(|passage| step(passage, task.has_user)).collect();
    for spelling in task.model_names.iter().filter_map(|name| spellings(name)) {
        work.iter_mut()
            .for_each(|step| step.text = spelling.replace_all(&step.text, "${said}[the model]").into_owned());
    }
    if work.is_empty() {
        work.push(shown("note", "The agent gave no reply", ""));
    }
    let images = images(run, n)?;
    let pictures =
        (!images.is_empty()).then(|| Shown { images, ..shown("user", "Images in the task and in tools' results", "") });
    Ok(task.opening.into_iter().chain(pictures).chain(work).chain(task.references).collect())
}

/// What a rater needs to know of a cell's task.
#[derive(Default)]
struct TaskView {
    opening: Vec<Shown>,
    /// The target, and the fields that a judge is given.
    references: Vec<Shown>,
    /// Later messages to the agent are a user's, and not the harness's notes on an arm's limits.
    has_user: bool,
    model_names: Vec<String>,
}

fn planned_task(run: &VerifiedRun, judge: Option<&Judge>, n: usize) -> TaskView {
    let plan = run.plan();
    let cell = &plan.cells[n];
    // An arm may word the input in its own way, so every arm is shown with the baseline's.
    let baseline = plan.reference_for(&Against::Arm(plan.study.baseline.clone()), &cell.setup);
    let block_size = plan.setups.len() * plan.study.seeds.len();
    let own_block = plan.cells.chunks(block_size).nth(n / block_size).unwrap_or_default();
    let twin = own_block.iter().find(|other| {
        other.task.id == cell.task.id && baseline.is_some_and(|setup| std::ptr::eq(setup, &*other.setup))
    });
    let context = [cell.task.system.as_str()].into_iter().chain(cell.task.messages.iter().map(|it| it.content()));
    let context = context.filter(|text| !text.is_empty()).map(|text| shown("user", "Before the task", text));
    let input = shown("user", "Task", twin.map_or(&*cell.task.input, Cell::asked));
    let sees_target = judge.is_none_or(|judge| judge.prompt.contains(&PromptPart::Insert(Material::Target)));
    let target = run.targets().exact(cell.task.target).filter(|it| sees_target && !it.is_null()).map(json::plain);
    let hidden = run.targets().hidden(cell.task.target);
    let field = |name: &String| Some(shown("score", name, hidden?.fields.get(name)?));
    let fields: indexmap::IndexSet<_> = judge.into_iter().flat_map(Judge::fields).collect();
    TaskView {
        opening: context.chain([input]).collect(),
        references: target
            .map(|it| shown("score", "Target", it))
            .into_iter()
            .chain(fields.into_iter().filter_map(field))
            .collect(),
        has_user: cell.setup.user.is_some() || cell.setup.agent.is_some(),
        model_names: vec![cell.setup.model.model.clone(), cell.setup.model.name.clone()],
    }
}

fn logged_task(run: &VerifiedRun, n: usize) -> Result<TaskView> {
    let events = run.journals_at(n).pop().map(|journal| run.sample_events(&journal)).transpose()?.unwrap_or_default();
    let Some((_, SampleEvent::SampleStarted(start))) = events.first() else { return Ok(TaskView::default()) };
    Ok(TaskView {
        opening: vec![shown("user", "Task", &start.input)],
        references: Vec::from_iter((!start.target.is_empty()).then(|| shown("score", "Target", &start.target))),
        has_user: true,
        model_names: vec![start.model.clone()],
    })
}

fn step(passage: &Passage, has_user: bool) -> Option<Shown> {
    // A log may have a model's reasoning in the text of its reply.
    let text = if passage.part == Part::Reply { wire::split_thought(&passage.text).1 } else { &passage.text };
    let (kind, heading) = match passage.part {
        Part::Reply if !text.trim().is_empty() => ("assistant", "Agent".into()),
        Part::Call => ("assistant", format!("Agent calls {}", passage.tool)),
        Part::Result => ("tool", "Result".into()),
        Part::User if has_user => ("user", "User".into()),
        Part::Changes => ("diff", "Changes to the workspace".into()),
        _ => return None,
    };
    Some(shown(kind, heading, text))
}

/// The ways in which a model of this name may call itself: `gpt-4o-2024-08-06` says "GPT-4o".
///
/// Masking an ordinary word would spoil answers. So a name's first word alone, such as "Mistral" or "o3", counts only after
/// words such as "I am", which the group `said` holds.
fn spellings(name: &str) -> Option<Regex> {
    let words: Vec<_> =
        name.rsplit('/').next()?.split(|it: char| !it.is_alphanumeric()).filter(|it| !it.is_empty()).collect();
    let (first, rest) = words.split_first()?;
    let is_telling = first.len() >= 4 && first.contains(char::is_alphabetic) && first.contains(char::is_numeric);
    let mut sure: Vec<_> = (1..=rest.len()).rev().map(|more| words[..=more].join("[-_.: ]?")).collect();
    sure.extend(is_telling.then(|| (*first).to_owned()));
    let whole = [&sure[..], &[(*first).to_owned()]].concat().join("|");
    let introduced = format!(r"(?<said>\b(?:I am|I['’]m|my name is) (?:\w+['’]s )?)(?:{whole})");
    let ways = [introduced].into_iter().chain(sure.iter().map(|way| format!(r"\b{way}")));
    Regex::new(&format!(r"(?i)(?:{})\b", Vec::from_iter(ways).join("|"))).ok()
}

/// The pictures that the agent was given after any worked examples, each once.
fn images(run: &VerifiedRun, n: usize) -> Result<Vec<String>> {
    let transcript = Transcript::whole(run, n)?.with_images(run, n)?;
    let Some(last) = transcript.attempts.last() else { return Ok(Vec::new()) };
    let steps = last.earlier.iter().flat_map(|part| &part.steps).chain(&last.steps);
    let own = steps.filter(|step| step.mark.is_none_or(|mark| mark == Mark::Inherited));
    Ok(own.flat_map(|step| &step.images).cloned().collect::<indexmap::IndexSet<_>>().into_iter().collect())
}

#[cfg(test)]
mod tests {
    use super::spellings;

    #[test]
    fn a_model_is_masked_as_it_names_itself_and_ordinary_words_are_not() {
        for (name, said, shown) in [
            ("openai/gpt-4o-2024-08-06", "GPT-4o, or gpt-4o-2024-08-06.", "%, or %."),
            ("qwen2.5:0.5b", "Ask Qwen2.5 or qwen2", "Ask % or %"),
            (
                "mistral-large",
                "Mistral Large says that the mistral blows. I'm Mistral.",
                "% says that the mistral blows. I'm %.",
            ),
            ("o3", "I am OpenAI's o3. Ozone is O3.", "I am OpenAI's %. Ozone is O3."),
            ("small", "A small step", "A small step"),
        ] {
            assert_eq!(spellings(name).unwrap().replace_all(said, "${said}%"), shown);
        }
    }
}
