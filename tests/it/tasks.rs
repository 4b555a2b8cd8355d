//! Tasks from every format, through templates, filters and samples.

use std::{io::Write, sync::Arc};

use parquet::{
    data_type::{ByteArrayType, Int64Type},
    file::writer::SerializedFileWriter,
    schema::parser::parse_message_type,
};
use sealrun::study::Study;
use serde_json::{Value, json};

use crate::support::{
    Lab, holds,
    mock::{Act, Mock},
};

/// Each task's id, input and target.
fn load(lab: &Lab) -> Vec<(String, String, Value)> {
    let study = Study::load(lab.path("study.json")).unwrap_or_else(|error| panic!("{error}"));
    let tasks = study.plan().tasks();
    tasks.map(|task| (task.id.clone(), task.input.clone(), study.targets().get(task.target).unwrap().clone())).collect()
}

fn from(name: &str, bytes: impl AsRef<[u8]>) -> Lab {
    let lab = Lab::with(json!({"tasks": {"path": name}}));
    lab.write(name, bytes);
    lab
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

const INPUTS: [&str; 2] = ["One, \"two\";\nthree?", "Café?"];

fn parquet() -> Vec<u8> {
    let schema = parse_message_type("message m { required binary input (STRING); required int64 target; }").unwrap();
    let mut writer = SerializedFileWriter::new(Vec::new(), Arc::new(schema), Default::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column
        .typed::<ByteArrayType>()
        .write_batch(&INPUTS.map(Into::into), None, None)
        .and_then(|_| column.close())
        .unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<Int64Type>().write_batch(&[3, -7], None, None).and_then(|_| column.close()).unwrap();
    group.close().and_then(|_| writer.into_inner()).unwrap()
}

/// In a column's metadata, the method of compression follows the column's name.
fn claiming_brotli(mut file: Vec<u8>) -> Vec<u8> {
    let uncompressed = b"input\x15\x00";
    let at = file.windows(uncompressed.len()).position(|bytes| bytes == uncompressed).unwrap();
    file[at + uncompressed.len() - 1] = 8;
    file
}

#[test]
fn every_format_gives_the_same_tasks() {
    let rows = json!([{"input": INPUTS[0], "target": 3}, {"input": INPUTS[1], "target": -7}]);
    let table = |separator: &str| {
        format!("input{separator}target\n\"One, \"\"two\"\";\nthree?\"{separator}3\nCafé?{separator}-7\n")
    };
    let messy = format!(
        "\u{feff}Tasks, as of May;;\n\n{}\n;;\nInput;Target\n",
        table(";").replacen("input;target", "Input;Target", 1)
    )
    .replace('\n', "\r\n");
    let expected =
        [("1".to_owned(), INPUTS[0].to_owned(), json!(3)), ("2".to_owned(), INPUTS[1].to_owned(), json!(-7))];
    for (name, bytes) in [
        ("t.jsonl", format!("{}\n{}", rows[0], rows[1]).into_bytes()),
        ("t.json", format!("{}\n{}", rows[0], rows[1]).into()),
        ("t.json", format!("{rows:#}").into()),
        ("t.json", json!({"version": 1, "data": rows}).to_string().into()),
        ("t.csv", table(",").into()),
        ("T.TSV", table("\t").into()),
        ("t.csv", messy.into()),
        ("t.parquet", parquet()),
    ] {
        assert_eq!(load(&from(name, &bytes)), expected, "{}", String::from_utf8_lossy(&bytes));
        assert_eq!(load(&from(&format!("{name}.gz"), gzip(&bytes))), expected, "{name}.gz");
    }
}

#[test]
fn a_damaged_file_is_refused_with_its_place() {
    for (name, bytes, says) in [
        ("t.csv", &b"input,target\na,1\n\nb,2,3\n"[..], "line 4: the row has 3 fields"),
        ("t.csv", b"input,target\na,\"1\nb,2\n", "line 2: a quote is never closed"),
        ("t.csv", b"input,target,input\n", "two columns are named `input`"),
        ("t.json", b"[{\"input\": \"a\", \"target\": 1}, 2]", "row 2: this is not an object"),
        ("t.jsonl.gz", &gzip(b"{\"input\": \"a\", \"target\": 1}")[..20], "gzip file can't be read"),
        ("t.parquet", &parquet()[..99], "Parquet file can't be read"),
        ("t.parquet", &claiming_brotli(parquet()), "compressed with Brotli"),
        ("t.xlsx", b"PK\x03\x04", "save it as CSV"),
    ] {
        from(name, bytes).try_run().exits(2).says(name).says(says);
    }
}

#[test]
fn no_damage_to_a_parquet_file_is_a_panic() {
    let lab = from("t.parquet", "");
    let bytes = parquet();
    let refused = (0..bytes.len()).filter(|&offset| {
        let mut damaged = bytes.clone();
        damaged[offset] ^= 0x55;
        Study::load(lab.write("t.parquet", damaged).path("study.json")).is_err()
    });
    assert!(refused.count() > 100);
}

fn nested(tasks: Value) -> Lab {
    let lab = Lab::with(json!({"tasks": {"id": "meta.n", "target": "answers.0"}}));
    let row = |n: u32| json!({"meta": {"n": n}, "the question": format!("<Q{n}>"), "options": ["a", "b"], "answers": [n * 2]});
    lab.rows("tasks.jsonl", (1..=20).map(row)).patch(json!({"tasks": tasks}));
    lab
}

#[test]
fn nested_fields_templates_filters_and_samples_work_together() {
    let template = "{{ row['the question'] }}{% for option in options %} {{ loop.index }}){{ option }}{% endfor %}\n";
    let lab = nested(json!({"template": template, "filter": "meta.n > 10"}));
    assert_eq!(load(&lab)[0], ("11".into(), "<Q11> 1)a 2)b\n".into(), json!(22)));
    let sample = |size: u32, seed: u32| load(lab.patch(json!({"tasks": {"sample": size, "sample_seed": seed}})));
    assert!(sample(3, 1).len() == 3 && sample(3, 1) == sample(3, 1) && sample(3, 1) != sample(3, 2));
    assert!(sample(3, 1).iter().all(|task| sample(5, 1).contains(task)));
    lab.try_run().exits(0).says("Tasks: 5 of 20 rows, where meta.n > 10, sampled with seed 1");
}

#[test]
fn a_template_that_shows_the_target_in_any_way_is_refused() {
    for template in [
        "{{ answers[0] }}",
        "{{ answers }}",
        "{{ row }}",
        "{{ row['ans' ~ 'wers'] }}",
        "Q{% if answers[0] > 5 %}!{% endif %}",
    ] {
        nested(json!({"template": template})).try_run().exits(2).says("would show the agent the target");
    }
    for (tasks, says) in [
        (json!({"template": "{{ questoin }}"}), "line 1 of tasks.jsonl"),
        (json!({"template": "{{ oops"}), "can't be read"),
        (json!({"template": "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}"}), "fuel"),
        (json!({"input": "the question", "filter": "meta"}), "neither true nor false"),
        (json!({"input": "the question", "filter": "meta.n > 99"}), "leaves none of the 20"),
        (json!({"input": "the question", "sample": 21}), "the 20 tasks that there are"),
    ] {
        nested(tasks).try_run().exits(2).says(says);
    }
}

#[test]
fn a_data_set_is_fetched_at_one_commit_and_then_needs_no_network() {
    let commit = "ab".repeat(20);
    let files = ["main/test-0.jsonl", "main/test-1.jsonl", "main/train-0.jsonl", "other/test-0.jsonl", "README.md"];
    let config =
        |name: &str| json!({"config_name": name, "data_files": [{"split": "test", "path": format!("{name}/test-*")}]});
    let info = json!({"sha": commit, "siblings": files.map(|file| json!({"rfilename": file})), "cardData": {"configs": [config("main"), config("other")]}});
    let prefix = format!("/datasets/lab/set/resolve/{commit}/");
    let hub = move |seen: &crate::support::mock::Seen| match (seen.path(), seen.path().strip_prefix(&prefix)) {
        _ if !seen.head.contains("Bearer hf_token") => Act::error(401, ""),
        ("/api/datasets/lab/set/revision/v1", _) => Act::ok(&info),
        (_, Some(file)) => Act::Send(302, format!("location: /cdn/{file}\r\n"), String::new()),
        (path, _) if path.starts_with("/cdn/") => Act::ok(json!({"input": path, "target": 42})),
        _ => Act::error(404, ""),
    };
    let mock = Mock::with_preflight(hub, |_| unreachable!());
    let mut lab = Lab::with(json!({"tasks": {"path": null, "dataset": "lab/set", "split": "test", "revision": "v1"}}));
    let cache = lab.path("cache").display().to_string();
    let env = [
        ("HF_ENDPOINT", mock.url.trim_end_matches("/v1")),
        ("HF_TOKEN", "hf_token"),
        ("XDG_CACHE_HOME", &cache),
        ("HOME", &cache),
    ];
    lab.env.extend(env.map(|(name, value)| (name.into(), value.into())));
    lab.try_run().exits(2).says("the choices are `main`, `other`");
    lab.patch(json!({"tasks": {"subset": "main", "split": "tset"}})).try_run().exits(2).says("did you mean `test`?");
    lab.patch(json!({"tasks": {"split": "test", "revision": "v9"}})).try_run().exits(2).says("HTTP 404");
    lab.patch(json!({"tasks": {"revision": "v1"}}))
        .try_run()
        .exits(0)
        .says(&format!("2 of 2 rows of lab/set (main, test) at {commit}"));
    holds(&lab.each("episode_started", "/cell/task/input")[0], "/cdn/main/test-");
    lab.env.push(("HF_ENDPOINT".into(), "http://127.0.0.1:1".into()));
    lab.patch(json!({"tasks": {"revision": commit}})).audit("replay run --study study.json").exits(0);
}
