//! A run at a glance.

use std::collections::BTreeMap;

use super::{
    blocks::blocks,
    sections, stamps,
    table::{align, flat, row},
    usage,
};
use sealrun_analysis::analysis::Endings;
use sealrun_core::{
    event::{Amount, Imported},
    journal::layout,
    plan::{Identity, Plan, TablePlan},
    text::{self, count},
    verify::{CellResult, VerifiedRun},
};
use sealrun_stats as stats;

const MAX_FAILURES: usize = 10;

/// What was run, how far it came, and what it spent. Mean scores are given only once every cell
/// is scored, since those of a part would mislead. `max_blocks` bounds the rows of differences from the baseline.
pub fn overview(run: &VerifiedRun, max_blocks: usize) -> String {
    if let Some((imported, design)) = run.imported().zip(run.plan().study.table.as_ref()) {
        return import(run, imported, design);
    }
    if let Some(samples) = run.samples() {
        return super::logs::overview(run, samples);
    }
    if run.undisclosed().is_some() {
        let facts = [row!["run", run.id()], row!["signer", run.key().fingerprint()], row!["root", run.root()]];
        let cells: Vec<_> = run.cells().map(|it| row![it.cell.id, it.cell.label(), it.status_word()]).collect();
        return sections([align(&facts), align(&cells), stamps(run.stamps())]);
    }
    let plan = run.plan();
    let scored = run.cells().filter(CellResult::is_scored).count();
    let study = &plan.study;
    let state = match run.pause() {
        Some(reason) => format!("paused ({reason})"),
        None if run.is_closed() => "closed".into(),
        None => "open".into(),
    };
    let levels = match plan.setups.len() == study.models.len() * study.arms.len() {
        true => format!("{} × {}", count(study.models.len(), "model"), count(study.arms.len(), "arm")),
        false => format!("{} of a model, an arm and a point", count(plan.setups.len(), "combination")),
    };
    let factors = [count(plan.tasks().count(), "task"), levels, count(study.seeds.len(), "seed")];
    let mut facts = vec![
        row!["study", study.name],
        row!["run", format!("{}, {state}", run.id())],
        row!["cells", format!("{scored} of {} scored: {}", plan.cells.len(), factors.join(" × "))],
        row!["usage", usage(&run.usage())],
        row!["signer", run.key().fingerprint()],
        row!["root", run.root()],
    ];
    facts.extend(plan.setups[0].agent.as_ref().map(|agent| {
        row!["agent", agent.program.command.iter().map(|word| text::shell_quote(word)).collect::<Vec<_>>().join(" ")]
    }));
    facts.extend(run.reused().map(|reused| row!["reused", super::reused(&reused)]));
    facts.extend(run.source().map(|source| row!["source", source.path().display()]));
    facts.extend(
        (!run.shards().is_empty()).then(|| row!["merged", format!("from {}", count(run.shards().len(), "shard"))]),
    );
    if run.preflight_usage() != Default::default() {
        facts.push(row!["preflight", usage(&run.preflight_usage())]);
    }
    facts.extend(selection(plan).map(|words| row!["tasks", words]));
    if let Some(start) = run.starts().last() {
        facts.push(row!["code", start.revision]);
        let last = run.run_logs().filter_map(|log| log.starts.last());
        let sum = last.clone().fold(Amount::default(), |sum, start| sum + start.budget.or(Amount::default()));
        let budget = { last }.fold(start.budget.like(sum), |all, start| all.within(&start.budget));
        facts.extend(budget.is_set().then(|| row!["budget", sealrun_core::json::to_value(&budget)]));
        facts.extend(
            start.endpoints.iter().map(|(name, endpoint)| row!["model", format!("{name} at {}", endpoint.base_url)]),
        );
    }
    if let Some(found) = run.preflight() {
        facts.extend(found.models.iter().map(|(name, found)| row!["served", format!("{name}: {}", identity(found))]));
        facts.extend(found.sandbox.as_ref().map(|version| row!["sandbox", version]));
    }
    let unclean = run.cells().flat_map(|cell| cell.attempts).filter(|attempt| attempt.episode.teardown_failed).count();
    facts.extend((unclean > 0).then(|| row!["teardown", format!("failed in {}", count(unclean, "episode"))]));
    let scores = if scored == plan.cells.len() { plan.score_names() } else { Vec::new() };
    let mut groups = vec![
        [
            row!["model", "arm", "cells", "output_tokens", "tool_calls"],
            scores.iter().map(|&name| name.into()).collect(),
            row!["statuses"],
        ]
        .concat(),
    ];
    let mut by_setup = vec![Vec::new(); plan.setups.len()];
    let index = plan.setup_index();
    run.cells().for_each(|result| by_setup[index[&std::sync::Arc::as_ptr(&result.cell.setup)]].push(result));
    for (setup, cells) in plan.setups.iter().zip(by_setup) {
        let totals = || cells.iter().filter_map(CellResult::episode).map(|episode| episode.totals());
        let tokens: u64 = totals().map(|totals| totals.usage.output_tokens).sum();
        let calls: u64 = totals().map(|totals| totals.tool_calls).sum();
        let means = scores.iter().map(|name| {
            format!("{:.3}", stats::mean(&cells.iter().filter_map(|cell| cell.score(name)).collect::<Vec<_>>()))
        });
        let mut statuses = BTreeMap::new();
        cells.iter().for_each(|cell| *statuses.entry(cell.status_word()).or_insert(0) += 1);
        let statuses: Vec<_> = statuses.iter().map(|(status, n)| format!("{n} {status}")).collect();
        groups.push(
            [
                row![setup.model.name, setup.arm.clone() + &setup.point_label(), cells.len(), tokens, calls],
                means.collect(),
                row![statuses.join(", ")],
            ]
            .concat(),
        );
    }
    let failures = run.cells().filter_map(|result| Some((result, result.episode()?.failure.as_ref()?)));
    let failures = failures.take(MAX_FAILURES).map(|(result, cause)| {
        format!("Failed: {} ({}): {}\n", result.cell.id, flat(&result.cell.label()), flat(&text::shorten(cause, 200)))
    });
    sections([align(&facts), align(&groups), blocks(run, max_blocks), failures.collect(), stamps(run.stamps())])
}

fn import(run: &VerifiedRun, imported: &Imported, design: &TablePlan) -> String {
    let factors = design.factors.iter().map(|(name, levels)| {
        row!["factor", format!("{name}: {}", text::list(levels.iter().map(sealrun_core::json::plain)))]
    });
    let facts = [
        row!["study", run.plan().study.name],
        row!["run", format!("{}, imported", run.id())],
        row!["table", format!("{}, {}", imported.name, count(imported.rows, "row"))],
        row!["original", run.path().join(layout::blob(imported.source)).display()],
        row!["signer", run.key().fingerprint()],
        row!["root", run.root()],
        row!["code", imported.revision],
    ];
    sections([align(&facts.into_iter().chain(factors).collect::<Vec<_>>()), stamps(run.stamps())])
}

/// Where the tasks came from, unless they are simply all the rows of a file.
pub fn selection(plan: &Plan) -> Option<String> {
    let source = &plan.study.tasks;
    let tasks = plan.tasks().count();
    let parts = [
        source.dataset.as_ref().map(|dataset| format!(" of {dataset}")),
        source.filter.as_ref().map(|filter| format!(", where {filter}")),
        source.sample_seed.map(|seed| format!(", sampled with seed {seed}")),
    ];
    let how: String = parts.into_iter().flatten().collect();
    (!how.is_empty()).then(|| flat(&format!("{tasks} of {}{how}", count(source.rows, "row"))))
}

fn identity(found: &Identity) -> String {
    let context = found.context_tokens.map(|tokens| tokens.to_string());
    let values =
        [("id", &found.model), ("revision", &found.revision), ("context", &context), ("server", &found.version)];
    let said = values.map(|(name, value)| format!("{name} {}", value.as_deref().unwrap_or("unknown"))).join(", ");
    match &found.learned.refused_fields[..] {
        [] => said,
        refused => format!("{said}; it refuses {}", text::list(refused)),
    }
}

/// For a run's summary: the cells that gave no answer or met a limit, if there are any, on lines of their own.
pub fn endings(all: &[Endings], warnings: &[String]) -> String {
    if !Endings::any(all) {
        return String::new();
    }
    let rows = all.iter().map(|it| row![it.model, it.arm, it.scored, it.no_answer, it.at_limit]);
    let rows: Vec<_> =
        [row!["model", "arm", "scored", "no answer", "ended by a limit"]].into_iter().chain(rows).collect();
    let warnings: String = warnings.iter().map(|warning| format!("\nWarning: {}.", flat(warning))).collect();
    format!("\n{}{warnings}", align(&rows).trim_end())
}
