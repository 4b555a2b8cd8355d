//! The list of harnesses whose logs can be read.

use super::{chat::Chat, harbor::Harbor, harness::Harness, inspect::Inspect, lm_eval::LmEval, margin::Margin};
use sealrun_core::event::LogFormat;

pub fn harness(format: LogFormat) -> &'static dyn Harness {
    match format {
        LogFormat::Inspect => &Inspect,
        LogFormat::Margin => &Margin,
        LogFormat::Harbor => &Harbor,
        LogFormat::LmEval => &LmEval,
        LogFormat::Chat => &Chat,
    }
}

/// Every format, in the order in which to try them. margin-arena comes first, since its folders hold Inspect's logs.
/// Plain messages come last, since the others' files have messages too.
pub fn likeliest_first() -> [LogFormat; 5] {
    [LogFormat::Margin, LogFormat::Harbor, LogFormat::LmEval, LogFormat::Inspect, LogFormat::Chat]
}
