//! Enough open files for the episodes that run at once. Running out in mid-run would turn into failed cells.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use sealrun_core::{
    Error, Result,
    plan::{Cell, Plan},
};

/// For the run's own files, the runtime and the shared servers.
const SHARED: u64 = 64;

/// Raises this process's limit as far as `jobs` episodes need, or says how many it has room for.
pub fn provide(plan: &Plan, jobs: u32) -> Result<()> {
    let each = plan.cells.iter().map(needed).max().unwrap_or(1);
    let wanted = SHARED + each * u64::from(jobs).min(plan.cells.len() as u64);
    let limit = getrlimit(Resource::Nofile);
    if limit.current.is_none_or(|current| current >= wanted)
        || setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit }).is_ok()
    {
        return Ok(());
    }
    let most = limit.maximum.filter(|&most| most < wanted).or(limit.current).unwrap_or(0);
    let fewer = (most.saturating_sub(SHARED) / each).max(1);
    Err(Error::new(format!("{jobs} episodes at once need up to {wanted} open files, and the limit is {most}"))
        .hint(format!("use --jobs {fewer}, or raise the limit with `ulimit -n {wanted}`")))
}

/// A journal, a connection, and a blob or a folder that is being synced; and for each child its pipes and its handle.
fn needed(cell: &Cell) -> u64 {
    let servers = cell.setup.servers.iter().filter(|server| !server.stateless).count() as u64;
    let runs_programs = cell.task.workspace.is_some() || cell.programs().any(|(key, _)| key[0] != "mcp");
    3 + 4 * (servers + u64::from(runs_programs))
}
