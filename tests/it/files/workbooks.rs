//! Excel workbooks, as tasks and as tables.

use std::io::Write;

use sealrun::study::Study;
use serde_json::{Value, json};

use super::{column, import, targets::scores, tasks, tasks_in};
use crate::support::Lab;

const RELATIONSHIPS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";

/// A sheet's XML. A string that begins with `<c` is a cell's own XML, and null is no cell.
fn sheet(rows: Value) -> String {
    let cell = |value: &Value| match value {
        Value::Null => "<c/>".to_owned(),
        Value::String(xml) if xml.starts_with("<c") => xml.clone(),
        Value::String(text) => format!(r#"<c t="inlineStr"><is><t>{text}</t></is></c>"#),
        Value::Bool(truth) => format!(r#"<c t="b"><v>{}</v></c>"#, u8::from(*truth)),
        number => format!("<c><v>{number}</v></c>"),
    };
    let row = |row: &Value| format!("<row>{}</row>", row.as_array().unwrap().iter().map(cell).collect::<String>());
    format!("<sheetData>{}</sheetData>", rows.as_array().unwrap().iter().map(row).collect::<String>())
}

/// The styles 1, 2 and 3 are a date, a date with its time, and a duration. 4 to 8 are `0%`, `0.00`, `00000`,
/// `#,##0` and an accountant's. A sheet named `hidden` is hidden, and one named `fresh` awaits calculation.
fn workbook_with(sheets: &[(&str, String)], shared_text: &str) -> Vec<u8> {
    let link = |id: usize, kind: &str, target: &str| {
        format!(r#"<Relationship Id="r{id}" Type="{RELATIONSHIPS}/{kind}" Target="{target}"/>"#)
    };
    let mut names = String::new();
    let mut links = String::new();
    let mut members = Vec::new();
    for (n, (name, xml)) in sheets.iter().enumerate() {
        let state = if *name == "hidden" { "hidden" } else { "visible" };
        names += &format!(r#"<sheet name="{name}" sheetId="{n}" state="{state}" r:id="r{n}"/>"#);
        links += &link(n, "worksheet", &format!("worksheets/{n}.xml"));
        members.push((format!("xl/worksheets/{n}.xml"), format!("<worksheet>{xml}</worksheet>")));
    }
    let formats = [0, 14, 22, 46, 9, 2, 164, 3, 39].map(|id| format!(r#"<xf numFmtId="{id}"/>"#)).concat();
    let custom = r#"<numFmts><numFmt numFmtId="164" formatCode="00000"/></numFmts>"#;
    let calculation = format!(r#"<calcPr fullCalcOnLoad="{}"/>"#, u8::from(sheets[0].0 == "fresh"));
    let others = [
        ("_rels/.rels", format!("<Relationships>{}</Relationships>", link(0, "officeDocument", "xl/workbook.xml"))),
        ("xl/_rels/workbook.xml.rels", format!("<Relationships>{links}</Relationships>")),
        (
            "xl/workbook.xml",
            format!(r#"<workbook xmlns:r="{RELATIONSHIPS}"><sheets>{names}</sheets>{calculation}</workbook>"#),
        ),
        ("xl/styles.xml", format!("<styleSheet>{custom}<cellXfs>{formats}</cellXfs></styleSheet>")),
        ("xl/sharedStrings.xml", format!("<sst><si><t>{shared_text}</t></si></sst>")),
    ];
    let mut archive = rawzip::ZipArchiveWriter::new(Vec::new());
    for (name, xml) in members.into_iter().chain(others.map(|(name, xml)| (name.to_owned(), xml))) {
        let (mut entry, config) =
            archive.new_file(&name).compression_method(rawzip::CompressionMethod::DEFLATE).start().unwrap();
        let mut writer = config.wrap(flate2::write::DeflateEncoder::new(&mut entry, flate2::Compression::default()));
        writer.write_all(xml.as_bytes()).unwrap();
        let (encoder, descriptor) = writer.finish().unwrap();
        encoder.finish().unwrap();
        entry.finish(descriptor).unwrap();
    }
    archive.finish().unwrap()
}

fn workbook(rows: Value) -> Vec<u8> {
    workbook_with(&[("Sheet1", sheet(rows))], "")
}

#[test]
fn each_kind_of_cell_gives_its_value() {
    let cells = [
        (json!(3), json!(3)),
        (json!("007"), json!("007")),
        (json!(true), json!(true)),
        (json!("<c><f>0.1+0.2</f><v>0.30000000000000004</v></c>"), json!(0.3)),
        (json!(r#"<c s="1"><v>45322</v></c>"#), json!("2024-01-31")),
        (json!(r#"<c s="2"><v>45322.395833333336</v></c>"#), json!("2024-01-31T09:30:00")),
        (json!(r#"<c s="3"><v>1.5</v></c>"#), json!("36:00:00")),
    ];
    let titles = [json!(["Tasks of May"]), json!([]), json!([null, "Input", "Target"]), json!(["a note beside them"])];
    let rows = titles.into_iter().chain(cells.iter().map(|(cell, _)| json!([null, "q", cell])));
    let expected: Value = cells.iter().map(|(_, value)| json!(["q", value])).collect();
    assert_eq!(tasks(&tasks_in("t.xlsx", workbook(rows.collect()))), expected);
}

#[test]
fn a_choice_of_sheets_is_named_and_the_chosen_one_is_sealed() {
    let results = |v: u8| sheet(json!([["Results"], ["task", "v"], ["a", v]]));
    let notes = ("Notes", sheet(json!([["Read me"]])));
    let lab = Lab::empty();
    lab.write("t.xlsx", workbook_with(&[notes.clone(), ("hidden", results(7)), ("May", results(1))], ""));
    import(&lab, "t.xlsx").exits(0);
    assert_eq!(column(&lab, "v"), json!([1]));

    lab.write("t.xlsx", workbook_with(&[notes, ("May", results(1)), ("June", results(2))], ""));
    import(&lab, "t.xlsx").exits(2).says("any of the sheets `May`, `June`").says("--sheet May");
    import(&lab, "t.xlsx --sheet Jun").exits(2).says("did you mean `June`?");
    import(&lab, "t.xlsx --sheet June").exits(0);
    assert_eq!(column(&lab, "v"), json!([2]));
    assert_eq!(lab.each("imported", "/dialect/layout"), json!([{"xlsx": {"sheet": "June", "header_row": 2}}]));

    let questions = |input: &str| sheet(json!([["input", "target"], [input, 1]]));
    let lab = tasks_in("t.xlsx", workbook_with(&[("dev", questions("a")), ("test", questions("b"))], ""));
    lab.try_run().exits(2).says("`sheet = \"dev\"` under [tasks]");
    assert_eq!(tasks(lab.patch(json!({"tasks": {"sheet": "test"}}))), json!([["b", 1]]));
}

#[test]
fn a_failed_formula_is_a_missing_measurement_and_never_a_name_or_a_target() {
    let failed = r#"<c t="e"><f>1/0</f><v>#DIV/0!</v></c>"#;
    let lab = Lab::empty();
    import(lab.write("t.xlsx", workbook(json!([["task", "v"], ["a", failed], ["b", 1.25]]))), "t.xlsx").exits(0);
    assert_eq!(column(&lab, "v"), json!([null, 1.25]));
    lab.write("t.xlsx", workbook(json!([["task", "v"], [failed, 1]])));
    import(&lab, "t.xlsx").exits(2).says("row 2: the column `task` holds the error #DIV/0!");
    lab.write("t.xlsx", workbook(json!([["task", "v"], ["a", "<c><f>1+1</f><v/></c>"]])));
    import(&lab, "t.xlsx").exits(2).says("row 2: the column `v` has a formula whose result was never saved");

    let lab = tasks_in("t.xlsx", workbook(json!([["input", "target", "spare"], ["q", 1, failed]])));
    lab.try_run().exits(2).says("row 2: the column `spare` holds the error");
    assert_eq!(tasks(lab.patch(json!({"tasks": {"ignore": ["spare"]}}))), json!([["q", 1]]));
}

#[test]
fn a_zero_that_stands_in_for_a_formulas_result_is_refused() {
    let rows = sheet(json!([["input", "target"], ["a", 0], ["b", "<c><f>6*7</f><v>0</v></c>"]]));
    let lab = tasks_in("t.xlsx", workbook_with(&[("fresh", rows.clone())], ""));
    lab.try_run().exits(2).says("row 3: the column `target` has a formula whose result was never saved");
    assert_eq!(tasks(lab.write("t.xlsx", workbook_with(&[("saved", rows)], ""))), json!([["a", 0], ["b", 0]]));
}

fn with_target(style: u8, number: f64) -> Lab {
    let cell = format!(r#"<c s="{style}"><v>{number}</v></c>"#);
    tasks_in("t.xlsx", workbook(json!([["input", "target"], ["q", cell]])))
}

#[test]
fn a_target_is_what_its_cell_shows() {
    for (style, number, scorer, right, wrong) in [
        (4, 0.5, "match", &["50%"][..], "0.5%"),
        (4, 0.07, "numeric", &["7%", "7"], "0.07%"),
        (5, 2.5, "match", &["2.50", "2.5"], "2"),
        (6, 2134.0, "match", &["02134"], "2134"),
        (7, 1250.0, "match", &["1,250", "1250"], "1.25"),
        (8, -5.0, "numeric", &["-5"], "5"),
    ] {
        let lab = with_target(style, number);
        for (answer, score) in right.iter().map(|answer| (*answer, 1)).chain([(wrong, 0)]) {
            assert_eq!(scores(&lab, json!({"type": scorer}), answer), [score], "{answer} for {number}");
        }
    }
}

#[test]
fn a_target_that_its_cell_rounds_needs_a_tolerance() {
    let lab = with_target(5, 0.3333);
    lab.try_run().exits(2).says("row 2: the target is 0.3333 but is shown as `0.33`").says("ROUND");
    assert_eq!(scores(&lab, json!({"type": "numeric", "tolerance": 0.01}), "0.34"), [1]);
}

#[test]
fn a_cell_that_is_merged_over_rows_is_in_each() {
    let rows = sheet(json!([["input", "target"], ["a", 1], ["b"], ["c", 2]]));
    let merged = rows + r#"<mergeCells><mergeCell ref="B2:B3"/></mergeCells>"#;
    let lab = tasks_in("t.xlsx", workbook_with(&[("Sheet1", merged)], ""));
    assert_eq!(tasks(&lab), json!([["a", 1], ["b", 1], ["c", 2]]));
}

#[test]
fn a_sparse_sheet_is_read_and_a_bomb_is_refused() {
    let far = r#"<c r="XFD1048576"><v>1</v></c>"#;
    let lab = tasks_in("t.xlsx", workbook(json!([["input", "target"], ["q", 1], [far]])));
    assert_eq!(tasks(&lab), json!([["q", 1]]));

    let header = sheet(json!([["input", "target"]]));
    lab.write("t.xlsx", workbook_with(&[("Sheet1", header)], &"a".repeat(20 << 20)));
    lab.try_run().exits(2).says("decompression bomb");
    let repeated = Value::from(vec![r#"<c t="s"><v>0</v></c>"#; 600]);
    lab.write("t.xlsx", workbook_with(&[("Sheet1", sheet(json!([repeated])))], &"a".repeat(1 << 20)));
    lab.try_run().exits(2).says("take more than the limit of 512 MiB");
}

#[test]
fn no_damage_to_a_workbook_is_a_panic() {
    let bytes = workbook(json!([["input", "target"], ["q", 1]]));
    let lab = tasks_in("t.xlsx", b"\xd0\xcf\x11\xe0");
    lab.try_run().exits(2).says("an old .xls workbook");
    let refused = (0..bytes.len()).step_by(3).filter(|&offset| {
        let mut damaged = bytes.clone();
        damaged[offset] ^= 0x55;
        Study::load(lab.write("t.xlsx", damaged).path("study.json")).is_err()
    });
    assert!(refused.count() > 100);
}
