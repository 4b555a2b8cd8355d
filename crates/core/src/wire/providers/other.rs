//! Any other server, with the words of providers that have no file: Alibaba, Amazon Bedrock and Zhipu.

use super::{Dialect, Sign, Stop};

pub struct Other;

impl Dialect for Other {
    fn stops(&self) -> &'static [(&'static str, Stop)] {
        &[
            ("sensitive", Stop::Refused),
            ("content_filtered", Stop::Refused),
            ("guardrail_intervened", Stop::Refused),
            ("network_error", Stop::Interrupted),
            ("context_length_exceeded", Stop::ContextFull),
        ]
    }

    fn errors(&self) -> &'static [(Sign, &'static str)] {
        &[
            (Sign::CapTooLarge, r"maximum tokens you requested exceeds the model limit of (?<most>\d+)"),
            // Whatever its words, a refusal that names both the cap and the context may be about the cap.
            (Sign::MaybeOverflow, r"(max_\w*tokens|requested output).*context (length|window|size)"),
            (Sign::MaybeOverflow, r"context (length|window|size).*(max_\w*tokens|requested output)"),
            (Sign::ContextFull, "input is too long"),
            (Sign::OutputFiltered, "data may contain inappropriate content|data_inspection_failed"),
        ]
    }
}
