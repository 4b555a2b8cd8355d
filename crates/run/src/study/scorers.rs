//! `[scorers]`.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::{
    check_name,
    document::Key,
    file::{ScorerFile, ScorerType},
    functions,
    judges::{self, Models},
    limits::milliseconds,
    program,
};
use crate::python::Role;
use sealrun_core::{
    Result,
    plan::{CommandScorer, Material, Pattern, Program, ScorerKind, ScorerSpec, TestRules},
};

/// `own` stand for a Harbor task's reward and an agent's own report, and `workspace` says whether episodes have one.
pub fn resolve(
    key: &Key,
    own: Vec<ScorerSpec>,
    files: &IndexMap<String, ScorerFile>,
    models: &Models,
    workspace: bool,
) -> Result<Vec<ScorerSpec>> {
    key.require(
        !files.is_empty() || !own.is_empty(),
        "is missing",
        "add a table such as [scorers.correct], with `type = \"includes\"`",
    )?;
    let mut scorers = own;
    for (name, file) in files {
        let resolved = resolve_one(&key.at(name), name, file, models, workspace)?;
        key.at(name).require(
            workspace || resolved.iter().all(|scorer| !scorer.kind.sees(Material::Diff)),
            "is given the diff, and episodes have no workspace",
            "add [workspace] or a sandbox",
        )?;
        scorers.extend(resolved);
    }
    // Only a rescore asks the pairwise ones, so they come after all that a run asks.
    scorers.sort_by_key(|scorer| scorer.kind.against().is_some());
    let mut seen = HashSet::new();
    let mut names = HashSet::new();
    for scorer in &scorers {
        let named_twice = Some(&scorer.name).filter(|name| scorer.kind.is_judged() && !names.insert(*name));
        if let Some(column) = scorer.columns().iter().find(|column| !seen.insert(*column)).or(named_twice) {
            return Err(key.at(&scorer.name).error(&format!("gives a second score `{column}`"), "choose another name"));
        }
    }
    Ok(scorers)
}

/// One scorer or, for a panel and for a pairwise judge, several.
fn resolve_one(key: &Key, name: &str, file: &ScorerFile, models: &Models, workspace: bool) -> Result<Vec<ScorerSpec>> {
    check_name(key, name)?;
    check_keys(key, file)?;
    let metrics = file.metrics.clone().unwrap_or_default();
    metrics.iter().try_for_each(|metric| check_name(&key.at("metrics"), metric))?;
    let tolerance = |name, value: Option<f64>| {
        let value = value.unwrap_or(0.0);
        key.at(name).require(value >= 0.0, "is negative", "0 asks for the exact number").map(|()| value)
    };
    let ignore_case = file.ignore_case.unwrap_or(true);
    let substring = file.substring.unwrap_or(false);
    let kind = match file.r#type {
        ScorerType::Match => ScorerKind::Match { location: file.location.unwrap_or_default(), ignore_case, substring },
        ScorerType::Includes => ScorerKind::Includes { ignore_case, substring },
        ScorerType::Numeric => ScorerKind::Numeric {
            tolerance: tolerance("tolerance", file.tolerance)?,
            relative_tolerance: tolerance("relative_tolerance", file.relative_tolerance)?,
        },
        ScorerType::Regex => {
            let key = key.at("pattern");
            let hint = "give one such as 'answer: (\\w+)'; look-around is not supported";
            let pattern = Pattern::new(file.pattern.clone().ok_or_else(|| key.error("is missing", hint))?, ignore_case);
            let last_line = |error: &regex::Error| error.to_string().lines().last().unwrap_or_default().to_owned();
            pattern
                .regex()
                .map_err(|error| key.error(&format!("is not a regular expression ({})", last_line(error)), hint))?;
            ScorerKind::Regex(pattern)
        }
        ScorerType::Choice => ScorerKind::Choice { first: file.first },
        ScorerType::Command | ScorerType::Tests => ScorerKind::Command(Box::new(command(key, file, workspace)?)),
        ScorerType::Judge => return judges::resolve(key, name, file, models),
        ScorerType::Pairwise => return judges::resolve_pairwise(key, name, file, models),
        ScorerType::Custom => ScorerKind::Custom,
    };
    Ok(vec![ScorerSpec { name: name.to_owned(), metrics, kind }])
}

fn check_keys(key: &Key, file: &ScorerFile) -> Result<()> {
    use ScorerType::{Choice, Command, Custom, Includes, Judge, Match, Numeric, Pairwise, Regex, Tests};
    let keys: [(_, _, &[ScorerType]); 33] = [
        ("python", file.python.is_some(), &[Command]),
        ("substring", file.substring.is_some(), &[Match, Includes]),
        ("location", file.location.is_some(), &[Match]),
        ("ignore_case", file.ignore_case.is_some(), &[Match, Includes, Regex]),
        ("tolerance", file.tolerance.is_some(), &[Numeric]),
        ("relative_tolerance", file.relative_tolerance.is_some(), &[Numeric]),
        ("pattern", file.pattern.is_some(), &[Regex]),
        ("first", file.first.is_some(), &[Choice]),
        ("metrics", file.metrics.is_some(), &[Command, Judge, Custom]),
        ("command", file.command.is_some(), &[Command, Tests]),
        ("env", file.env.is_some(), &[Command, Tests]),
        ("files", file.files.is_some(), &[Command, Tests]),
        ("sandbox", file.sandbox.is_some(), &[Command, Tests]),
        ("timeout", file.timeout.is_some(), &[Command, Tests]),
        ("fail_codes", file.fail_codes.is_some(), &[Command]),
        ("at_limit", file.at_limit.is_some(), &[Command]),
        ("binary", file.binary.is_some(), &[Command]),
        ("give", file.give.is_some(), &[Command]),
        ("probe", file.probe.is_some(), &[Command, Tests]),
        ("reads_ignored", file.reads_ignored.is_some(), &[Command, Tests]),
        ("fail_to_pass", file.fail_to_pass.is_some(), &[Tests]),
        ("pass_to_pass", file.pass_to_pass.is_some(), &[Tests]),
        ("protect", file.protect.is_some(), &[Tests]),
        ("allow", file.allow.is_some(), &[Tests]),
        ("model", file.model.is_some(), &[Judge, Pairwise]),
        ("models", file.models.is_some(), &[Judge, Pairwise]),
        ("join", file.join.is_some(), &[Judge]),
        ("against", file.against.is_some(), &[Pairwise]),
        ("prompt", file.prompt.is_some(), &[Judge, Pairwise]),
        ("tokens", file.tokens.is_some(), &[Judge, Pairwise]),
        ("verdicts", file.verdicts.is_some(), &[Judge]),
        ("range", file.range.is_some(), &[Judge]),
        ("images", file.images.is_some(), &[Judge, Pairwise]),
    ];
    key.forbid(
        &keys.map(|(name, given, types)| (name, given && !types.contains(&file.r#type))),
        "for this type of scorer",
    )
}

fn command(key: &Key, file: &ScorerFile, workspace: bool) -> Result<CommandScorer> {
    let on_host = file.sandbox == Some(false) || file.python.is_some();
    let env = file.env.clone().unwrap_or_default();
    let files = file.files.clone().unwrap_or_default();
    let program = match &file.python {
        Some(name) => functions::resolve(key, Role::Scorer, name, &files)?,
        None => program::resolve(key, file.command.as_ref(), &env, &files, on_host || !workspace)?,
    };
    let fail_codes = file.fail_codes.clone().unwrap_or_default();
    key.at("fail_codes").require(
        fail_codes.iter().all(|code| (1..=255).contains(code)),
        "must be from 1 to 255",
        "[1] fits most test runners",
    )?;
    key.forbid(&[("metrics", file.metrics.is_some() && !fail_codes.is_empty())], "if the exit status is the verdict")?;
    let tests = (file.r#type == ScorerType::Tests).then(|| test_rules(key, file, workspace)).transpose()?;
    let binary = file.binary.unwrap_or(!fail_codes.is_empty() || tests.is_some());
    key.at("at_limit").require(
        !binary || file.at_limit.is_none_or(|score| score == 0.0 || score == 1.0),
        "must be 0 or 1",
        "the scorer is binary",
    )?;
    Ok(CommandScorer {
        // A function that can be imported has started.
        unprobed: file.probe == Some(false) || file.python.is_some(),
        program: Program { on_host, ..program },
        timeout_ms: milliseconds(&key.at("timeout"), file.timeout.unwrap_or(300.0))?,
        fail_codes,
        at_limit: file.at_limit,
        binary,
        give: file.give.clone().unwrap_or_default(),
        skips_ignored: file.reads_ignored == Some(false),
        tests,
    })
}

fn test_rules(key: &Key, file: &ScorerFile, workspace: bool) -> Result<TestRules> {
    key.require(workspace, "runs tests, and episodes have no workspace", "add [workspace] or a sandbox")?;
    let patterns = |name: &str, given: &Option<Vec<String>>| {
        let clean = |pattern: &String| match glob::Pattern::new(pattern) {
            Ok(_) => Ok(pattern.trim_start_matches("./").trim_end_matches('/').to_owned()),
            Err(error) => Err(key.at(name).error(
                &format!("has `{pattern}`, which is no glob pattern ({})", error.msg),
                "give one such as \"data/**/*.json\"",
            )),
        };
        given.iter().flatten().map(clean).collect::<Result<_>>()
    };
    Ok(TestRules { protect: patterns("protect", &file.protect)?, allow: patterns("allow", &file.allow)? })
}
