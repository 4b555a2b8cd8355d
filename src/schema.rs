//! The JSON Schemas of everything that is written or printed. `schemas/` holds them as files.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Value, json};

use crate::import::ImportSummary;
use sealrun_analysis::{
    analysis::{Analysis, Decision, PowerReport, ScanSummary},
    compare::Comparison,
    replay::{Difference, Replay},
};
use sealrun_core::{
    event::{Event, FileChange, Original, RunEvent, SampleEvent},
    journal::{Digest, line::SEAL},
    labels::LabelFile,
    notary::{Closing, Entry, Receipt},
    plan::{PlanLine, TargetLine},
    registration::RegistrationFile,
    registry::RegistryLine,
    verify::{DisclosureFile, Report},
};
use sealrun_report::Manifest;
use sealrun_run::{
    gateway::ListedRun,
    notary::Standing,
    run::{Forecast, RunSummary, TaskCheck},
    study::{StudyFile, TableStudyFile, script::ScriptRow},
};

/// Each schema with its name.
pub fn all() -> Vec<(&'static str, Value)> {
    vec![
        ("study", study()),
        ("table-study", read::<TableStudyFile>()),
        ("registration", written::<RegistrationFile>()),
        ("registry-line", written::<RegistryLine>()),
        ("disclosure", written::<DisclosureFile>()),
        ("labels", written::<LabelFile>()),
        ("receipt", written::<Receipt>()),
        ("closing", written::<Closing>()),
        ("notary-entry", written::<Entry>()),
        ("notary-ls", written::<Vec<ListedRun>>()),
        ("notary-check", written::<Standing>()),
        ("manifest", written::<Manifest>()),
        ("script-line", read::<ScriptRow>()),
        ("run-line", line::<RunEvent>()),
        ("episode-line", line::<Event>()),
        ("sample-line", line::<SampleEvent>()),
        ("original-line", written::<Original>()),
        ("import", written::<ImportSummary>()),
        ("plan-line", written::<PlanLine>()),
        ("target-line", written::<TargetLine>()),
        ("change-line", written::<FileChange>()),
        ("check", written::<TaskCheck>()),
        ("dry-run", written::<Forecast>()),
        ("run", written::<RunSummary>()),
        ("ls", written::<sealrun_report::Listing>()),
        ("verify", written::<Report>()),
        ("replay", written::<Replay>()),
        ("diff", written::<Difference>()),
        ("analyze", written::<Decision>()),
        ("analysis", written::<Analysis>()),
        ("compare", written::<Comparison>()),
        ("scan", written::<ScanSummary>()),
        ("power", written::<PowerReport>()),
        ("cell-row", sealrun_analysis::analysis::CellTable::row_schema()),
    ]
}

pub(crate) fn study() -> Value {
    read::<StudyFile>()
}

fn read<T: JsonSchema>() -> Value {
    SchemaSettings::draft2020_12().for_deserialize().into_generator().into_root_schema_for::<T>().to_value()
}

fn written<T: JsonSchema>() -> Value {
    SchemaSettings::draft2020_12().for_serialize().into_generator().into_root_schema_for::<T>().to_value()
}

/// A journal's line: the envelope around one of a vocabulary's events, or around a seal.
fn line<T: JsonSchema>() -> Value {
    let mut schema = written::<T>();
    let signature = json!({"type": "string", "pattern": "^[A-Za-z0-9+/]{86}==$"});
    let data =
        json!({"type": "object", "properties": {"sig": signature}, "required": ["sig"], "additionalProperties": false});
    if let Some(kinds) = schema["oneOf"].as_array_mut() {
        kinds.push(
            json!({"description": "Ends a durable batch.", "properties": {"kind": {"const": SEAL}, "data": data}}),
        );
    }
    schema["type"] = "object".into();
    schema["properties"] = json!({
        "seq": {"type": "integer", "minimum": 0},
        "prev": {"$ref": format!("#/$defs/{}", Digest::schema_name())},
        "at": {"type": "string", "format": "date-time"},
        "kind": {"type": "string"},
        "data": {"type": "object"},
    });
    schema["required"] = json!(["seq", "prev", "at", "kind", "data"]);
    schema["additionalProperties"] = false.into();
    schema
}
