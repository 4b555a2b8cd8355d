//! What a model wrote is part of the evidence, and so a stranger's reaches only programs in a sandbox.

use std::path::Path;

use crate::study::{Study, refuse_functions};
use sealrun_analysis::Verification;
use sealrun_core::{
    Result,
    plan::{Builtin, Cell, Program, ScorerKind, ToolKind, Transport},
    verify::FindingCode,
};

/// `works` says that tools and agents are to run, and not only scorers.
pub fn refuse_on_host(study: &Study, verification: &Verification, works: bool) -> Result<()> {
    let is_stranger = is_strangers(verification);
    match study.plan().cells.iter().filter(|_| is_stranger).find_map(|cell| on_host(cell, works)) {
        Some(name) => {
            let problem = format!(
                "doesn't hold `{name}`, which would act on the evidence with your rights, and you don't trust its signer"
            );
            Err(study.error(&["sandbox"], &problem, "run it in a sandbox, or add --trust KEY"))
        }
        None => Ok(()),
    }
}

/// Refuses the study of a stranger's run if merely loading it would run code.
pub fn refuse_imports(study: &Path, verification: &Verification) -> Result<()> {
    let problem = "would be imported with your rights, and you don't trust the run's signer";
    if is_strangers(verification) {
        refuse_functions(study, problem, "read its file, and then add --trust KEY")
    } else {
        Ok(())
    }
}

fn is_strangers(verification: &Verification) -> bool {
    verification.report.findings.iter().any(|found| found.code == FindingCode::UnknownSigner)
}

/// The name of something that would take the evidence's texts outside a sandbox.
fn on_host(cell: &Cell, works: bool) -> Option<&str> {
    let setup = &cell.setup;
    let outside = |program: &Program| setup.sandbox.is_none() || program.on_host;
    let scorer = setup.scorers.iter().find(|it| matches!(&it.kind, ScorerKind::Command(it) if outside(&it.program)));
    let tool = cell.tools().chain(&setup.state_tools).find(|tool| match &tool.kind {
        ToolKind::Command { program, .. } => outside(program),
        ToolKind::Builtin(kind) => setup.sandbox.is_none() && ![Builtin::Read, Builtin::Submit].contains(kind),
        ToolKind::Server(_) | ToolKind::Custom => true,
    });
    let server =
        setup.servers.iter().find(|it| !matches!(&it.transport, Transport::Stdio(program) if !outside(program)));
    let agent =
        setup.agent.as_ref().filter(|agent| outside(&agent.program)).and_then(|agent| agent.program.command.first());
    let working = tool.map(|it| &it.name).or(server.map(|it| &it.name)).or(agent).filter(|_| works);
    working.or(scorer.map(|it| &it.name)).map(String::as_str)
}
