//! From a verified run and its plan to the numbers, or to every reason why there are none.

pub use sealrun_analysis::analysis::{
    Agreement, Analysis, AtBudget, Bounds, Candidate, CellTable, Check, Confusion, Contrast, Correction, Count, Curve,
    Decision, Design, Endings, Gate, Given, GroupSize, LabelDesign, LabelNeed, Mismatch, OutputCheck, Point,
    PowerReport, Ranking, Refusal, RefusalCode, Regression, Row, Shift, Size, Standing, StatedRange, Strict, Summary,
    Term, analyze, analyze_bounds, analyze_with,
};
