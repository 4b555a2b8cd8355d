//! `audit record`, and `audit mcp`, which a recorded program starts as `audit-mcp`.

use std::{num::NonZeroU32, path::PathBuf};

use super::{
    Exit,
    output::{self, quote_path},
    run::runtime,
};
use sealrun_core::{
    Error, Result,
    journal::layout,
    plan::{EXIT_STATUS, Limits},
    text::{self, count},
    verify::{Requests, StampCode},
};
use sealrun_report as report;
use sealrun_run::{
    proxy,
    run::{RunSummary, Runner},
    study::{GivenLimits, Launch, Recording, Study, TokenPrices},
};
use sealrun_store::{
    disk::RunDir,
    keys::{Home, Trust},
    verify::verify,
};

#[derive(clap::Args)]
pub struct Args {
    /// The folder for the evidence; one that holds anything is never overwritten
    #[arg(long, value_name = "RUN")]
    out: PathBuf,
    /// Take [limits], [budget], [mcp] and the models' prices from this study
    #[arg(long)]
    study: Option<PathBuf>,
    #[command(flatten)]
    limits: LimitFlags,
    /// Dollars for a million input and output tokens, such as 0.25,2
    #[arg(long, value_name = "IN,OUT", value_parser = prices)]
    price: Option<TokenPrices>,
    /// Put this stdio MCP server behind the recorder; the program reaches it as `audit-mcp` or at AUDIT_MCP_URL
    #[arg(long, value_name = "NAME=COMMAND", value_parser = server)]
    mcp: Vec<(String, Vec<String>)>,
    #[command(flatten)]
    announcing: super::registry::Announcing,
    #[command(flatten)]
    notarizing: super::notarizing::Notarizing,
    /// Print one JSON object (schemas/run.json), and the program's output on standard error
    #[arg(long)]
    json: bool,
    /// The program and its arguments
    #[arg(last = true, required = true)]
    program: Vec<String>,
}

#[derive(clap::Args)]
pub struct LimitFlags {
    /// Limit the generated tokens
    #[arg(long, value_name = "N")]
    tokens: Option<u64>,
    /// Limit those of one call
    #[arg(long, value_name = "N")]
    per_call_tokens: Option<u64>,
    /// Limit the input tokens
    #[arg(long, value_name = "N")]
    input_tokens: Option<u64>,
    /// Limit the calls to models
    #[arg(long, value_name = "N")]
    model_calls: Option<u64>,
    /// Limit the tool calls that are admitted
    #[arg(long, value_name = "N")]
    tool_calls: Option<u64>,
    /// Limit the cost
    #[arg(long, value_name = "DOLLARS", value_parser = finite)]
    cost: Option<f64>,
    /// Limit the time
    #[arg(long, value_parser = finite)]
    seconds: Option<f64>,
}

impl LimitFlags {
    pub fn given(&self) -> GivenLimits {
        let &Self { tokens, per_call_tokens, input_tokens, model_calls, tool_calls, cost, seconds } = self;
        GivenLimits {
            tokens,
            per_call_tokens,
            input_tokens,
            model_calls,
            tool_calls,
            cost,
            seconds,
            ..GivenLimits::default()
        }
    }
}

fn finite(text: &str) -> Result<f64, &'static str> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite()).ok_or("give a number, such as 0.5")
}

fn prices(text: &str) -> Result<TokenPrices, &'static str> {
    let (input, output) = text.split_once(',').ok_or("give two numbers, such as 0.25,2")?;
    Ok(TokenPrices { input: finite(input)?, output: finite(output)? })
}

fn server(text: &str) -> Result<(String, Vec<String>), &'static str> {
    let (name, command) = text.split_once('=').ok_or("give such as 'files=python3 server.py'")?;
    if command.contains(['\'', '"', '\\']) {
        return Err("the command is only split at spaces; give one with quotes under [mcp] in a --study");
    }
    Ok((name.to_owned(), command.split_whitespace().map(str::to_owned).collect()))
}

/// The study of a recording, with a note on what it leaves unused.
pub fn study_of(recording: &Recording) -> Result<Study> {
    let (study, unused) = Study::recording(recording)?;
    if !unused.is_empty() {
        output::note(&format!("audit: a recording takes nothing from the study's {}.", text::list(unused)));
    }
    for (name, file) in Launch::of(&recording.command).taken_from_files() {
        output::note(&format!("audit: {name} is taken from {}.", file.display()));
    }
    Ok(study)
}

/// Signals are the program's to act on, and a progress bar would get in the way of its output.
pub fn execute(runner: Runner, out: &std::path::Path, resume: bool) -> Result<RunSummary> {
    let runner = runner.jobs(NonZeroU32::MIN);
    runtime()?.block_on(async { if resume { runner.resume(out).await } else { runner.run(out).await } })
}

pub fn run(args: &Args) -> Result<Exit> {
    RunDir::check_unused(&args.out).map_err(|error| match args.out.join(layout::RUN_JOURNAL).exists() {
        true => error.hint("choose another --out"),
        false => error,
    })?;
    let study = args.study.clone();
    let limits = args.limits.given();
    let mcp = args.mcp.clone();
    let study = study_of(&Recording { study, limits, price: args.price, mcp, ..Recording::new(args.program.clone()) })?;
    if args.study.is_some() && study.plan().setups[0].limits == Limits::none() {
        output::note("audit: the study sets no limit and no budget.");
    }
    let runner = Runner::new(&study, Home::locate()?.signer()?).output_aside(args.json);
    let mut summary =
        execute(runner.registry(args.announcing.open()?).notary(args.notarizing.open()?), &args.out, false)?;
    let out = quote_path(&args.out);
    let run = verify(&args.out, &Trust::default())?.run();
    let run = run.ok_or_else(|| {
        Error::new(format!("{out} was changed while it was recorded")).hint(format!("see `audit verify {out}`"))
    })?;
    summary.stamps = run.stamps().iter().filter(|stamp| !stamp.code.is_distrust()).cloned().collect();
    let result = run.cells().next().expect("a recording has its cell");
    let Requests { sent, calls, refused, masked, unpriced: _ } =
        result.episode().map(|it| it.requests).unwrap_or_default();
    let status = result.score(EXIT_STATUS).unwrap_or(0.0);
    let mut lines = vec![format!("recorded {} into {out}: {}.", count(sent, "request"), report::usage(&run.usage()))];
    lines.extend((refused > 0).then(|| format!("{refused} of them REFUSED; `audit show {out} program` says why.")));
    lines.extend(
        (result.status_word() == "time_exhausted").then(|| "the program was stopped at the `seconds` limit.".into()),
    );
    lines.extend(summary.cause.as_ref().map(|cause| format!("FAILED: {cause}")));
    let launch = Launch::of(&args.program);
    if summary.unauthorized > 0 {
        let strangers = count(summary.unauthorized, "request");
        lines.push(format!("WARNING: {strangers} came without the proxy's key. {}", launch.advice_on_keys()));
    }
    lines.extend(
        (masked > 0).then(|| format!("a secret was masked in {}, before it was forwarded.", count(masked, "request"))),
    );
    let unpriced = summary.stamps.iter().find(|stamp| stamp.code == StampCode::Unpriced);
    lines.extend(unpriced.map(|stamp| format!("WARNING: {}.", stamp.message)));
    if calls > refused && run.usage().model_calls == 0 {
        lines.push(format!("WARNING: no call got an answer with its usage; `audit show {out} program` says why."));
    }
    if calls == 0 {
        // Requests with a wrong key did find the address.
        let advice = if summary.unauthorized == 0 { launch.advice_on_addresses() } else { String::new() };
        lines.push(
            format!("WARNING: the program made NO CALL to a model through the proxy. {advice}").trim_end().into(),
        );
    }
    lines.iter().for_each(|line| output::note(&format!("audit: {line}")));
    if args.json {
        output::print_json(&summary)?;
    }
    Ok(match status as u8 {
        0 if summary.closed && calls > 0 => Exit::Holds,
        0 => Exit::Unproved,
        status => Exit::Program(status),
    })
}

pub fn bridge() -> Result<Exit> {
    let outside = |_| {
        Error::new("AUDIT_MCP_URL is not set")
            .hint("this is for a program under `audit record --mcp`, which starts it as `audit-mcp`")
    };
    runtime()?.block_on(proxy::bridge(&std::env::var("AUDIT_MCP_URL").map_err(outside)?)).map(|()| Exit::Holds)
}
