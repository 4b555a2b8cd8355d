//! Results as text, tables and figures for people. Text from a run is escaped here, so that a
//! terminal, a page, a spreadsheet or LaTeX shows it and never obeys it.

pub use crate::outputs::{check_outputs, save_outputs, save_outputs_with};
pub use sealrun_report::{
    ArmChanges, CellFormat, Change, Deviation, Manifest, PromptText, Standing, StudyDesign, analysis, audit,
    comparison, difference, output_check, overview, power, refusals, replay, scan, transcript, verification,
    write_cells, write_series,
};
