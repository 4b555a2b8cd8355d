//! The flagged passes of a run that has just closed.

use std::path::Path;

use crate::study::Study;
use sealrun_analysis::{
    analysis::{FlaggedScore, ScanSummary},
    scan::{Scanner, may_flag_passes},
};
use sealrun_core::Result;
use sealrun_store::{keys::Trust, verify::verify};

/// Reads the run again and scans it, unless its plan leaves no way to cheat.
pub fn scores(study: &Study, out: &Path) -> Result<Vec<FlaggedScore>> {
    if study.plan().score_names().is_empty() || !may_flag_passes(study.plan(), study.targets()) {
        return Ok(Vec::new());
    }
    // What is wrong with a run that doesn't verify is for `verify` and `analyze` to say.
    let Some(run) = verify(out, &Trust::default())?.run() else { return Ok(Vec::new()) };
    let scan = Scanner::scan_as_planned(&run)?;
    Ok(ScanSummary::of_run(&run, &scan).scores)
}
