//! Every edit of a kind, without the key.

use std::{collections::BTreeSet, fs};

use rayon::prelude::*;
use sealrun::verify::Verdict;

use super::{STUDY, lab_of, report};
use crate::support::files;

/// All that one kind of edit makes of a file. `None` removes it.
type Variants = fn(&[u8]) -> Vec<Option<Vec<u8>>>;

const FLIPPED: Variants = |bytes| {
    let flip = |(n, byte): (usize, &u8)| Some([&bytes[..n], &[byte ^ (1 << (n % 8))], &bytes[n + 1..]].concat());
    bytes.iter().enumerate().map(flip).collect()
};

fn each_line(bytes: &[u8], change: fn(&mut Vec<&[u8]>, usize)) -> Vec<Option<Vec<u8>>> {
    let lines: Vec<_> = bytes.split_inclusive(|&byte| byte == b'\n').collect();
    let changed = |n| {
        let mut lines = lines.clone();
        change(&mut lines, n);
        Some(lines.concat())
    };
    (0..lines.len()).map(changed).filter(|variant| variant.as_deref() != Some(bytes)).collect()
}

const SWEEPS: [(&str, &str, Variants); 10] = [
    ("A bit of each byte is flipped", "valid-small", FLIPPED),
    ("The same", "valid-disclosure", FLIPPED),
    ("The same, in the note alone", "valid-withheld", |bytes| {
        if bytes.starts_with(b"sealrun withheld") { FLIPPED(bytes) } else { Vec::new() }
    }),
    ("Each line is dropped", STUDY, |bytes| each_line(bytes, |lines, n| _ = lines.remove(n))),
    ("Each line is repeated", STUDY, |bytes| each_line(bytes, |lines, n| lines.insert(n, lines[n]))),
    ("Each line changes places with the one before", STUDY, |bytes| {
        each_line(bytes, |lines, n| lines.swap(n, n.saturating_sub(1)))
    }),
    ("Each file is cut before each line", STUDY, |bytes| each_line(bytes, |lines, n| lines.truncate(n))),
    ("Each file is cut within each line", STUDY, |bytes| {
        each_line(bytes, |lines, n| {
            lines.truncate(n + 1);
            lines[n] = &lines[n][..lines[n].len() / 2];
        })
    }),
    ("Each file is added to", STUDY, |bytes| {
        [&b"\n"[..], b" ", b"\0", b"{}\n"].map(|more| Some([bytes, more].concat())).into()
    }),
    ("Each file is removed", STUDY, |_| vec![None]),
];

/// How many edits there are, and the table of them. Every one must make the evidence fail.
pub fn all() -> (usize, String) {
    let rows = SWEEPS.par_iter().with_max_len(1).map(|(words, base, variants)| {
        let lab = lab_of(base);
        let mut edits = 0;
        let mut codes = BTreeSet::new();
        let run = lab.path("run");
        for file in files(&run).iter().filter(|file| *file != ".gitattributes") {
            let path = run.join(file);
            let whole = fs::read(run.join(file)).unwrap();
            for (n, variant) in variants(&whole).into_iter().enumerate() {
                variant.map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes)).unwrap();
                let found = report(&run);
                assert_eq!(found.verdicts.overall(), Verdict::Fails, "{words}: variant {n} of {file} in {base}");
                codes.insert(format!("`{}`", found.findings[0].code));
                edits += 1;
            }
            fs::write(&path, whole).unwrap();
        }
        (edits, format!("| {words} | `{base}` | {edits} | {} |\n", Vec::from_iter(codes).join(", ")))
    });
    let (edits, rows): (Vec<_>, Vec<_>) = rows.unzip();
    (edits.iter().sum(), rows.concat())
}
