//! For this package's own program, Python package, tests, benchmarks and fuzz targets. It is no part of the library's interface, and
//! any release may change it.

pub use crate::cli::{
    Trusting, cell_id, describe_forecast, describe_summary, earlier_run, error_text, main, main_as, new_folder, runtime,
};
pub use sealrun_core::ledger;
pub use sealrun_core::notary;
pub use sealrun_run::gateway;
pub use sealrun_stats as stats;

pub mod episode {
    pub use sealrun_core::episode::{Effect, Input, Known, Machine, Retrace, ScorerRun};
    use sealrun_core::{
        journal::Digest,
        plan::Cell,
        verify::{Attempt, VerifiedRun},
    };

    pub fn began(run: &VerifiedRun, cell: &Cell, attempt: &Attempt) -> (Digest, Cell, Known) {
        run.began(cell, attempt)
    }
}

pub mod schema {
    pub use crate::schema::all;
}

pub mod score {
    use serde_json::Value;

    use sealrun_core::plan::{Rules, ScorerKind};
    pub use sealrun_core::score::Submission;

    pub fn score(
        rules: Rules,
        kind: &ScorerKind,
        submission: Submission,
        target: &Value,
    ) -> Option<Result<f64, &'static str>> {
        rules.book().score(kind, submission, target)
    }
}

pub mod wire {
    pub use sealrun_core::wire::{Reading, Stop, Trouble, caps::CapProblem, read};
}
