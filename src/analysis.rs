//! From a verified run and its plan to the numbers, or to every reason why there are none.

pub use sealrun_analysis::analysis::{
    Analysis, Bounds, Candidate, CellTable, Check, Contrast, Count, Curve, Decision, Design, Endings, Gate, Given,
    GroupSize, Mismatch, OutputCheck, Point, PowerReport, Refusal, RefusalCode, Regression, Row, Shift, Size,
    StatedRange, Strict, Summary, Term, analyze, analyze_bounds, analyze_with,
};
