//! Making a fork: finding its place in the source, and the workspace that was there.

use std::num::NonZeroU32;

use crate::{
    run::{refuse_on_host, world},
    study::{GivenLimits, Study},
    tools::Environment,
};
use sealrun_analysis::Verification;
use sealrun_core::{
    Error, Result,
    episode::{NewTexts, Prefix, all_tools},
    event::Event,
    journal::Digest,
    plan::{Cell, CellId, Fork},
    wire::outside::Ignore,
};

const MAX_TIMES: u32 = 100_000;

/// Where a fork begins, and what is different from there on, besides whatever the study has changed.
#[derive(Debug, Clone)]
pub struct ForkOptions {
    /// The cell to go on from.
    pub cell: CellId,
    /// The event to go on from, as `audit show` numbers it.
    pub at: u64,
    /// How often to go on from there, each time with the next seed.
    pub times: NonZeroU32,
    /// Another of the study's models; in a recording, the provider's name for one.
    pub model: Option<String>,
    /// Another system prompt.
    pub system: Option<String>,
    /// Another input.
    pub input: Option<String>,
    /// Another result for the tool call at that place.
    pub result: Option<String>,
    /// Other limits.
    pub limits: GivenLimits,
    /// What an outside program's requests before that place may differ in.
    pub ignore: Vec<String>,
}

impl ForkOptions {
    /// A fork that goes on once from event `at` of `cell`, and changes nothing.
    pub fn new(cell: CellId, at: u64) -> Self {
        Self {
            cell,
            at,
            times: NonZeroU32::MIN,
            model: None,
            system: None,
            input: None,
            result: None,
            limits: GivenLimits::default(),
            ignore: Vec::new(),
        }
    }
}

/// The study that goes on from the middle of an episode of `source`. Commands and addresses are those of `study`.
///
/// If tools had changed the workspace by then, all of the session's calls are run again here, and must lead to the
/// workspace that the journal has. That is what shows that the one at `at` is the true one.
pub async fn fork(study: Study, source: &Verification, options: &ForkOptions) -> Result<Study> {
    let &ForkOptions { cell, at, times, .. } = options;
    let unsound = || Error::new("the run's evidence doesn't verify").hint("see `audit verify`").of_evidence();
    let run = source.run().ok_or_else(unsound)?;
    let study = study.with_defaults_of(&run)?;
    refuse_on_host(&study, source, true)?;
    let result = run.cells().find(|result| result.cell.id == cell && result.cell.setup.program.is_none());
    let attempt = result.and_then(|result| result.attempts.iter().rfind(|attempt| !attempt.rescores));
    let no_agent = || {
        Error::new("no agent ran in that cell")
            .hint("of a rescore or a reused cell, fork its source, which is in its folder `sources`")
    };
    let fork = Fork {
        cell,
        attempt: attempt.ok_or_else(no_agent)?.number,
        at,
        call: 0,
        workspace: None,
        edits: Vec::new(),
        ignore: Vec::new(),
    };
    let mut prefix = run.prefix(&fork)?.ok_or_else(no_agent)?;
    prefix.fork.ignore = Ignore::rules_for(&prefix.events, &options.ignore);
    if times.get() > MAX_TIMES {
        return Err(Error::new("a fork can go on at most 100,000 times").hint("lower --times"));
    }
    Ignore::new(&options.ignore).map_err(|cause| Error::new(cause).hint("fix that --ignore"))?;
    let own = study.forked_cell(&prefix.cell, run.source().is_some())?;
    let own = study.changed(&own, options.model.as_deref(), &options.limits)?;
    let wrong = |cause: &str| {
        Error::new(format!("event {at} {cause}")).hint("`audit show RUN CELL` gives each event's number in brackets")
    };
    let texts = NewTexts {
        system: options.system.as_deref(),
        input: options.input.as_deref(),
        result: options.result.as_deref(),
    };
    if prefix.cell.setup.agent.is_some() {
        if (own.system(), own.input()) != (prefix.cell.system(), prefix.cell.input()) {
            return Err(Error::new(
                "the study's prompts have changed, and a program must be started with the source's",
            )
            .hint("put them back, and give the new text with --system or --input"));
        }
        prefix.locate(texts).map_err(wrong)?;
    } else {
        prefix.locate(texts).map_err(wrong)?;
        if !options.ignore.is_empty() && !own.has_lasting_shell() {
            return Err(wrong(
                "is not an outside program's, and only those and a lasting shell have anything to --ignore",
            ));
        }
        prefix.fork.workspace = rehearse(&study, &own, &prefix).await?;
    }
    study.forking(run, prefix.fork, &own, times.get())
}

/// The workspace's tree hash at the fork.
async fn rehearse(study: &Study, cell: &Cell, prefix: &Prefix) -> Result<Option<Digest>> {
    let machine = prefix.machine();
    let first = machine.as_ref().and_then(|machine| machine.environment()?.workspace);
    if first.is_none() {
        return Ok(None);
    }
    let touched = machine.is_none_or(|machine| machine.tool_state().next().is_some());
    let refuse =
        |cause: String| Error::new(format!("the workspace at event {} can't be rebuilt: {cause}", prefix.fork.at));
    let known = prefix.events.iter().find_map(|(_, event)| match event {
        Event::SessionReset(reset) if reset.call > prefix.fork.call => reset.before,
        Event::WorkspaceSaved(saved) => Some(saved.tree),
        _ => None,
    });
    let known = if touched { known } else { first }.ok_or_else(|| {
        refuse("the episode left no later hash to check it against".into()).hint("fork an episode that has an outcome")
    })?;
    let toolbox = world::toolbox(study).await?;
    let mut environment = Environment::new(&toolbox, cell, 1);
    let trees = async {
        let ready = environment.prepare().await?;
        if !touched {
            return Ok([ready.workspace; 3]);
        }
        let tools = all_tools(cell, &ready)?;
        let later = prefix.calls().into_iter().filter(|it| it.call > prefix.fork.call);
        Ok([
            ready.workspace,
            environment.redo(&tools, prefix, prefix.earlier_calls()).await?,
            environment.redo(&tools, prefix, later).await?,
        ])
    };
    let trees = trees.await;
    environment.tear_down_if_needed().await;
    environment.close().await;
    toolbox.close(false).await;
    match trees.map_err(|cause| refuse(toolbox.tidy(cause).0))? {
        [start, there, end] if start == first && end == Some(known) => Ok(there),
        _ => Err(refuse("the same set-up and calls now leave other files".into())
            .hint("`audit replay RUN --rerun-tools --study STUDY` shows which; a study can leave such files out with `ignore` under [workspace]")),
    }
}
