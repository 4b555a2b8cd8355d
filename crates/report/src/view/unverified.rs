//! Bytes that nothing vouches for. The page marks them so.

use std::io::{BufRead, BufReader, Read};

use serde_json::{Value, json};

use sealrun_core::{
    Result,
    journal::{Digest, evidence::Evidence, layout, line::MAX_LINE_BYTES},
    json, text,
    verify::Finding,
};

/// The lines shown on each side of a finding's.
const CONTEXT: u64 = 2;
const MAX_SHOWN_CHARS: usize = 20_000;
const PREVIEW: (u64, usize) = (1 << 20, 50);

/// The lines around a finding's event, each with its number. Without an event, they are a journal's last.
pub fn excerpt(evidence: &Evidence, file: &str, finding: &Finding) -> Result<Vec<(u64, String)>> {
    let inner = evidence.sources().iter().find_map(|it| Some((it, file.strip_prefix(it)?.strip_prefix('/')?)));
    if let Some((folder, file)) = inner {
        return evidence.source(folder)?.map_or(Ok(Vec::new()), |source| excerpt(&source, file, finding));
    }
    if !evidence.files().any(|known| known == file) || (finding.seq.is_none() && file.starts_with(layout::BLOBS)) {
        return Ok(Vec::new());
    }
    let lines = evidence.with_file(file, |bytes| {
        let mut reader = BufReader::new(bytes);
        let mut lines = Vec::new();
        let mut line = Vec::new();
        for n in 0..=finding.seq.map_or(u64::MAX, |seq| seq.saturating_add(CONTEXT)) {
            line.clear();
            if reader.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0 {
                break;
            }
            let shown = String::from_utf8_lossy(line.strip_suffix(b"\n").unwrap_or(&line));
            lines.push((n, text::shorten(&shown, MAX_SHOWN_CHARS).into_owned()));
            lines.retain(|(kept, _)| n - kept <= 2 * CONTEXT);
        }
        Ok(lines)
    });
    lines.map(Option::unwrap_or_default)
}

/// The study's name and its first cells, as its plan claims them.
pub fn preview(evidence: &Evidence) -> Option<Value> {
    let lines = |file: &str| {
        let start = evidence.read(file, PREVIEW.0).ok()??;
        Some(start.split(|&byte| byte == b'\n').take(2000).map_while(|line| json::parse(line).ok()).collect::<Vec<_>>())
    };
    let plan = lines(&layout::blob(Digest::parse(lines(layout::RUN_JOURNAL)?.first()?["data"]["plan"].as_str()?)?))?;
    let setups = Vec::from_iter(plan.iter().filter_map(|line| line.get("setup")));
    let mut task = &Value::Null;
    let mut cells = Vec::new();
    for line in &plan {
        task = line.pointer("/task/id").unwrap_or(task);
        let setup = line["cell"]["setup"].as_u64().and_then(|n| setups.get(n as usize));
        cells.extend(setup.map(|it| {
            [&line["cell"]["id"], task, &it["model"]["name"], &it["arm"], &line["cell"]["seed"]].map(json::plain)
        }));
    }
    cells.truncate(PREVIEW.1);
    Some(json!({"study": json::plain(&plan.first()?["study"]["name"]), "cells": cells}))
}
