//! The report in Markdown.

use super::{extent, provenance, sheets::Sheet, stamp_labels};
use crate::table::flat;
use sealrun_analysis::analysis::Analysis;

fn escape(text: &str) -> String {
    let special = |c: char| "\\`*_[]<>|&~$#!".contains(c);
    flat(text).chars().flat_map(|c| special(c).then_some('\\').into_iter().chain([c])).collect()
}

/// `figures` are each one's key and title.
pub fn report(analysis: &Analysis, sheets: &[Sheet], figures: &[(&str, &str)]) -> String {
    let mut out = format!("# {}\n\n{}.\n\n", escape(&analysis.study), escape(&extent(analysis)));
    out.extend(
        analysis.claims.iter().map(|claims| format!("**Claims.** {}\n\n", escape(&claims.trim().replace('\n', " ")))),
    );
    out.extend(analysis.stamps.iter().map(|stamp| format!("- **Stamp:** {}\n", escape(&stamp.message))));
    out.extend(analysis.other_warnings().map(|warning| format!("- **Warning:** {}\n", escape(warning))));
    out.extend(analysis.checks.iter().map(|check| format!("- **Check held:** {}\n", escape(&check.require))));
    let line = |fields: Vec<String>| format!("| {} |\n", fields.join(" | "));
    for sheet in sheets {
        out += &format!("\n## {}\n\n", escape(&sheet.title));
        if !sheet.rows.is_empty() {
            out += &line(sheet.header.iter().map(|heading| escape(heading)).collect());
            out += &line(
                (0..sheet.header.len()).map(|n| if sheet.is_numeric(n) { "---:" } else { "---" }.into()).collect(),
            );
            out.extend(sheet.rows.iter().map(|row| line(row.iter().map(|field| escape(field.text())).collect())));
        }
        out += &format!("\n{}\n", escape(format!("{} Stamps: {}.", sheet.foot(), stamp_labels(analysis)).trim_start()));
    }
    out.extend(
        figures.iter().map(|(key, title)| format!("\n## Figure: {0}\n\n![{0}](figures/{key}.svg)\n", escape(title))),
    );
    out += "\n## Provenance\n\n";
    out.extend(provenance(analysis).map(|(name, hash)| format!("- {name}: `{hash}`\n")));
    out
}
