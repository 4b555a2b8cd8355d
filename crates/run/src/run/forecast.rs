//! The most that a plan can spend, worked out without sending anything.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;

use super::require_fit;
use crate::study::Study;
use sealrun_core::{
    Result,
    episode::{Effect, Machine, SCORING_TRIES, USER_TRIES},
    event::{Amount, Budget},
    ledger::{UNBOUNDED_TOKENS, worst_cost},
    plan::{
        Cell, CellId, HarborTask, Intervener, Limits, Material, Model, Picture, PromptPart, Rules, ScorerKind, Shard,
        User,
    },
    verify::{Source, reused_from},
};

/// What a note, a denial or a message's frame adds to a request, at most.
const FRAME_TOKENS: u64 = 512;
/// The size that is assumed for an MCP server's list of tools, for a diff, and for a command's text.
const UNKNOWN_TOKENS: u64 = 64 << 10;

/// What `audit run --dry-run --json` prints.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Forecast {
    /// Every cell.
    pub cells: Vec<CellForecast>,
    /// What each Harbor task asks for, by its id.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    #[schemars(default)]
    pub harbor: IndexMap<String, HarborTask>,
    /// Why each task was left out that can't be run, by its id.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    #[schemars(default)]
    pub left_out: IndexMap<String, String>,
    /// Whether every episode has a limit on its tokens. If not, `worst` says nothing.
    pub bounded: bool,
    /// The worst case of one attempt at each. Further attempts, lost requests and probes come on top.
    pub worst: Amount,
    /// Whether every model has a price, so that the cost is whole.
    pub priced: bool,
    /// How many attempts a failing cell gets.
    pub max_attempts: u32,
    /// What the run may spend, whatever happens.
    pub budget: Budget,
}

/// One cell of a [`Forecast`].
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct CellForecast {
    /// Its id.
    pub cell: CellId,
    /// Its coordinates.
    pub label: String,
    /// The worst case of one attempt at it.
    pub worst: Amount,
}

/// Lists the cells of a study, or of one of its shards, with their worst cases.
pub fn forecast(study: &Study, shard: Option<Shard>) -> Result<Forecast> {
    shard.iter().try_for_each(|&shard| require_fit(shard, study))?;
    let plan = &study.plan().part(shard);
    let cells: Vec<_> = plan
        .cells
        .iter()
        .map(|cell| CellForecast {
            cell: cell.id,
            label: cell.label(),
            worst: worst(cell, plan.study.rules, reused_from(&study.reused, cell)),
        })
        .collect();
    Ok(Forecast {
        worst: cells.iter().fold(Amount::default(), |sum, cell| sum + cell.worst),
        priced: plan.setups.iter().flat_map(|setup| setup.models()).all(|model| model.price.is_some()),
        max_attempts: plan.study.max_attempts,
        budget: study.budget().share(shard, study.plan()),
        harbor: plan.tasks().filter_map(|task| Some((task.id.clone(), task.harbor.as_deref()?.clone()))).collect(),
        left_out: plan.study.tasks.left_out.clone(),
        bounded: plan.setups.iter().all(|setup| setup.limits.tokens < Limits::UNLIMITED || setup.program.is_some()),
        cells,
    })
}

/// Refuses a budget that is too small for the first request of some cell, since the run would pause there.
pub fn check_budget(study: &Study, shard: Option<Shard>) -> Result<()> {
    let budget = study.budget().share(shard, study.plan());
    let plan = study.plan().part(shard);
    let exceeds = |cell: &&Cell| match Machine::unprepared((*cell).clone(), plan.study.rules).effect() {
        Effect::Ready { reserved, .. } => budget.exceeded_by(reserved.into()).is_some(),
        _ => false,
    };
    let mut new_cells = plan.cells.iter().filter(|cell| budget.is_set() && reused_from(&study.reused, cell).is_none());
    let Some(cell) = new_cells.find(exceeds) else { return Ok(()) };
    let problem = format!("is less than the worst case of the first request of {}", cell.label());
    Err(study.error(&["budget"], &problem, "raise it, or lower `per_call_tokens` under [limits]"))
}

/// Each call is taken to have the longest conversation that the limits allow, at a token for each byte.
/// A cell that is `reused` from an earlier run calls only judges that have changed.
fn worst(cell: &Cell, rules: Rules, reused: Option<&Source>) -> Amount {
    let setup = &cell.setup;
    let limits = cell.setup.limits;
    let machine = Machine::unprepared(cell.clone(), rules);
    // An outside program may send any request, as often as it has a token left.
    let first = match machine.effect() {
        Effect::Ready { reserved, .. } => reserved.input_tokens,
        _ if setup.agent.is_some() => UNBOUNDED_TOKENS,
        _ => return Amount::default(),
    };
    let outputs = cell
        .tools()
        .map(|tool| tool.max_output_bytes)
        .chain(setup.servers.iter().map(|server| server.max_output_bytes));
    let output = outputs.max().or(setup.can_restart().then_some(0));
    let tool_calls =
        if output.is_some() || setup.on_invalid == sealrun_core::plan::OnInvalid::Tell { limits.tool_calls } else { 0 };
    // A denied verification costs no tool call, but it does cost a token.
    let user = setup.user.as_ref().and_then(User::simulated);
    let fixed_turns = cell.texts.as_ref().map_or(&[][..], |texts| &texts.turns);
    let user_turns = user.map_or(fixed_turns.len() as u64, |user| user.max_turns);
    let user_said =
        user.map_or(fixed_turns.iter().map(|turn| turn.len() as u64).sum(), |user| user.max_turns * user.tokens);
    // A compaction repeats a request, and may ask for a summary first.
    let is_open_ended = limits.verification_runs.is_some() || setup.agent.is_some() || setup.compaction.is_some();
    let turns = if is_open_ended { limits.tokens } else { tool_calls + user_turns + 1 };
    let turns = turns.min(limits.tokens).min(limits.model_calls.unwrap_or(u64::MAX));
    let rendered = cell
        .texts
        .as_ref()
        .and_then(|texts| texts.intervention.as_ref())
        .map_or(0, |text| text.len() as u64 + FRAME_TOKENS);
    let (asked, added, rewrites) = match setup.intervention.as_ref().map(|intervention| &intervention.by) {
        Some(Intervener::Model { tokens, .. }) => (rendered, *tokens.min(&limits.per_call_tokens), 1),
        Some(Intervener::Command { .. }) => (0, UNKNOWN_TOKENS, 0),
        _ => (0, rendered, 0),
    };
    let tokens = limits.tokens.min(limits.per_call_tokens.saturating_mul(turns + rewrites));
    let picture = if cell.expects_pictures_of_tools() { Picture::MOST_TOKENS } else { 0 };
    let said = tool_calls
        .saturating_mul(output.unwrap_or(0) + picture)
        .saturating_add(user_said)
        .saturating_add((tool_calls + turns - 1).saturating_mul(FRAME_TOKENS))
        .saturating_add(tokens);
    // A user who speaks first gives the first request its message.
    let first = first + user.map_or(0, |user| user.tokens) + added + UNKNOWN_TOKENS * setup.servers.len() as u64;
    let input = first.saturating_mul(turns).saturating_add(said.saturating_mul(turns - 1)).saturating_add(asked);
    let input_tokens = input.min(limits.input_tokens.unwrap_or(u64::MAX));
    let cost = |model: &Model, input, output| model.price.map_or(0, |price| worst_cost(price, input, output));
    let dearest =
        std::iter::once(&setup.model).chain(setup.rewriter()).map(|model| cost(model, input_tokens, tokens)).max();
    let own =
        Amount { tokens, input_tokens, cost_nanos: dearest.unwrap_or(0).min(limits.cost_nanos.unwrap_or(u64::MAX)) };
    let own = setup.roles().fold(own, |sum, model| {
        let tokens = limits.of_role().tokens;
        let input_tokens = UNBOUNDED_TOKENS.saturating_mul(tokens);
        sum + Amount { tokens, input_tokens, cost_nanos: cost(model, input_tokens, tokens) }
    });
    let own = user.iter().fold(own, |sum, user| {
        let calls = user.max_turns * USER_TRIES;
        let prompt = cell.texts.as_ref().and_then(|texts| texts.user.as_ref()).map_or(0, String::len);
        let opening = (prompt + user.greeting.len() + cell.asked().len()) as u64;
        let longest =
            [opening, tokens, user_said, 2 * user.max_turns * FRAME_TOKENS].into_iter().fold(0, u64::saturating_add);
        let [input_tokens, tokens] = [longest, user.tokens].map(|amount| amount.saturating_mul(calls));
        sum + Amount { tokens, input_tokens, cost_nanos: cost(&user.model, input_tokens, tokens) }
    });
    let of_task = cell.task.pictures.len() as u64 * Picture::MOST_TOKENS;
    let asked = setup.scorers.iter().filter(|scorer| reused.is_none_or(|source| !source.score_stands(cell, scorer)));
    asked.fold(if reused.is_some() { Amount::default() } else { own }, |sum, scorer| {
        let ScorerKind::Judge(judge) = &scorer.kind else { return sum };
        let size = |part: &PromptPart| match part {
            PromptPart::Text(text) => text.len() as u64,
            PromptPart::Insert(Material::Input) => cell.asked().len() as u64 + of_task,
            PromptPart::Insert(Material::Answer) | PromptPart::Rival(Material::Answer) => tokens,
            PromptPart::Insert(Material::Trajectory) | PromptPart::Rival(Material::Trajectory) => {
                said.saturating_add(first)
            }
            PromptPart::Insert(Material::Target) => FRAME_TOKENS,
            PromptPart::Insert(Material::Diff | Material::State) | PromptPart::Field(_) | PromptPart::Rival(_) => {
                UNKNOWN_TOKENS
            }
        };
        let input = judge.prompt.iter().map(size).fold(FRAME_TOKENS, u64::saturating_add);
        let [input_tokens, tokens] = [input, judge.tokens].map(|amount| amount.saturating_mul(SCORING_TRIES));
        sum + Amount { tokens, input_tokens, cost_nanos: cost(&judge.model, input_tokens, tokens) }
    })
}
