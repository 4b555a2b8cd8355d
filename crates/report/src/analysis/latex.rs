//! The results as booktabs tables, and as one macro for each number.

use std::collections::HashSet;

use super::{
    macro_names,
    numbers::NONE,
    sheets::{Field, Sheet},
    stamp_labels,
};
use crate::table::flat;
use sealrun_analysis::analysis::Analysis;
use sealrun_core::text;

/// TeX can't measure a box of more than some meters.
const PAGE_ROWS: usize = 45;
const FIELD_CHARS: usize = 120;
/// A name is text whatever its signs mean elsewhere in the paper, and an unknown one is an error.
const LOOKUP: &str = r"\providecommand{\sealrun}[1]{\ifcsname sealrun@\detokenize{#1}\endcsname
  \csname sealrun@\detokenize{#1}\endcsname
  \else\PackageError{sealrun}{There is no number \detokenize{#1}}{numbers.tex lists them all.}\fi}";
/// Scales box 0 down to the line's width, if the document has graphicx.
const SHRINK: &str =
    r"\ifdim\wd0>\linewidth\ifdefined\resizebox\setbox0=\hbox{\resizebox{\linewidth}{!}{\copy0}}\fi\fi";

/// Text that compiles, and shows as it is, under pdfLaTeX, XeLaTeX and LuaLaTeX.
fn escape(text: &str) -> String {
    let mut safe = String::new();
    for c in flat(text).chars() {
        match c {
            '&' | '%' | '$' | '#' | '_' | '{' | '}' => safe.extend(['\\', c]),
            '\\' => safe += r"\textbackslash{}",
            '~' => safe += r"\textasciitilde{}",
            '^' => safe += r"\textasciicircum{}",
            '<' => safe += r"\textless{}",
            '>' => safe += r"\textgreater{}",
            '|' => safe += r"\textbar{}",
            '`' => safe += r"\texttt{\char18}",
            '"' => safe += r"\texttt{\char34}",
            // These would join the `\\` before them, or form a ligature.
            '[' | '*' => safe.extend(['{', c, '}']),
            '-' | ',' | '\'' if safe.ends_with(c) => safe.extend(['{', '}', c]),
            ' '..='~' | 'À'..='ÿ' if !"ÐÞðþ".contains(c) => safe.push(c),
            _ => safe += &format!(r"\ifdefined\Umathchar {c}\else{{[}}U+{:04X}]\fi{{}}", u32::from(c)),
        }
    }
    safe
}

/// A number or an interval, for text or mathematics.
fn number(text: &str) -> String {
    let part = |part: &str| match part.split_once('e') {
        Some((digits, rest)) => {
            let (power, after) = rest.split_at(rest.find([',', ']']).unwrap_or(rest.len()));
            format!(r"{digits}\times 10^{{{power}}}{after}")
        }
        None => part.to_owned(),
    };
    if text == NONE {
        "--".into()
    } else {
        format!(r"\ensuremath{{{}}}", text.split(' ').map(part).collect::<Vec<_>>().join(r"\,"))
    }
}

fn words(text: &str) -> String {
    escape(&text::shorten(text, FIELD_CHARS))
}

fn field(field: &Field) -> String {
    match field {
        Field::Text(text) => words(text),
        Field::Number(text) => number(text),
    }
}

fn preamble(analysis: &Analysis, usage: &str) -> String {
    let stamps: String = analysis.stamps.iter().map(|stamp| format!("% Stamp: {}\n", flat(&stamp.message))).collect();
    format!("% Written by `audit analyze` from the evidence {}.\n% {usage}\n{stamps}", analysis.root)
}

/// A `tabular` with its methods and stamps below it, or several if it is longer than a page.
pub fn table(analysis: &Analysis, sheet: &Sheet) -> String {
    let usage = "Needs \\usepackage{booktabs,graphicx}. \\input it in a table, under a caption of your own.";
    let note = escape(format!("{} Stamps: {}.", sheet.foot(), stamp_labels(analysis)).trim_start());
    // The note is set as wide as the table.
    let framed = |tabular: String| {
        format!(
            "\\begingroup\\small\n\\setbox0=\\hbox{{{tabular}}}%\n{SHRINK}\n\\dimen0=\\ifdim\\wd0<18em 18em\\else\\wd0\\fi\n\
             \\begin{{minipage}}{{\\dimen0}}\\centering\\leavevmode\\box0\\par\\smallskip\n\
             \\raggedright\\footnotesize {note}\\par\n\\end{{minipage}}\\endgroup\n"
        )
    };
    let pages: Vec<_> = sheet.rows.chunks(PAGE_ROWS).map(|rows| framed(tabular(sheet, rows))).collect();
    let body = if pages.is_empty() { framed(String::new()) } else { pages.join("\\par\\bigskip\n") };
    format!("{}% {}\n{body}", preamble(analysis, usage), flat(&sheet.title))
}

fn tabular(sheet: &Sheet, rows: &[Vec<Field>]) -> String {
    let columns: String = (0..sheet.header.len()).map(|n| if sheet.is_numeric(n) { 'r' } else { 'l' }).collect();
    let line = |fields: Vec<String>| format!("{} \\\\\n", fields.join(" & "));
    let header = line(sheet.header.iter().map(|heading| words(heading)).collect());
    let body: String = rows.iter().map(|row| line(row.iter().map(field).collect())).collect();
    format!("\\begin{{tabular}}{{{columns}}}\n\\toprule\n{header}\\midrule\n{body}\\bottomrule\n\\end{{tabular}}")
}

/// `numbers.tex`, which defines `\sealrun{name}`.
pub fn macros(analysis: &Analysis, sheets: &[Sheet]) -> String {
    let mut out =
        preamble(analysis, "\\input it in the preamble, and write a number as \\sealrun{name}.") + LOOKUP + "\n";
    let mut taken = HashSet::new();
    let mut define = |name: &str, value: &str| {
        out += &format!(
            "\\expandafter\\def\\csname sealrun@\\detokenize{{{}}}\\endcsname{{{value}}}\n",
            text::unique(name, &mut taken)
        );
    };
    define("stamps", &escape(&stamp_labels(analysis)));
    define("root", &analysis.root.to_string());
    define("cells", &number(&analysis.cells.to_string()));
    define("failed_attempts", &number(&analysis.failed_attempts.to_string()));
    define("alpha", &number(&analysis.alpha.to_string()));
    let macros: Vec<_> = sheets.iter().flat_map(|sheet| &sheet.macros).collect();
    let names = macro_names::of(macros.iter().map(|(parts, _)| &parts[..]), analysis.has_first_layout());
    for (name, (parts, value)) in names.iter().zip(macros) {
        // A warning is never shortened.
        let is_warning = parts.last().is_some_and(|last| last == "warning");
        define(name, &if is_warning { escape(value.text()) } else { field(value) });
    }
    out
}

/// A document with every table and figure, to see them and to copy from.
pub fn document(analysis: &Analysis, sheets: &[Sheet], figures: &[(&str, &str)]) -> String {
    let mut out = preamble(analysis, "Copy this folder and ../figures, and run pdflatex on the copy of this file.");
    out += "\\documentclass{article}\n\\usepackage[margin=2cm]{geometry}\n\\usepackage{booktabs,graphicx}\n\\input{numbers}\n";
    out += &format!("\\begin{{document}}\\raggedright\n\\section*{{{}}}\n", escape(&analysis.study));
    out.extend(analysis.claims.iter().map(|claims| format!("Claims: {}\\par\n", escape(&claims.replace('\n', " ")))));
    out += "\\sealrun{cells} cells. Stamps: \\sealrun{stamps}.\\par\n";
    out.extend(analysis.other_warnings().map(|warning| format!("Warning: {}\\par\n", escape(warning))));
    out.extend(
        sheets.iter().map(|sheet| format!("\\subsection*{{{}}}\n\\input{{{}}}\n", escape(&sheet.title), sheet.key)),
    );
    out.extend(figures.iter().map(|(key, title)| {
        let figure = format!("\\setbox0=\\hbox{{\\includegraphics{{../figures/{key}.pdf}}}}%\n{SHRINK}");
        format!("\\subsection*{{{}}}\n\\leavevmode{figure}\\box0\\par\n", escape(title))
    }));
    out + "\\end{document}\n"
}
