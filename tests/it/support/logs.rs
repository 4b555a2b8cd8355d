//! Made-up logs in Inspect's layout.

use std::io::Write;

use serde_json::{Value, json};

fn usage(input: u64, output: u64) -> Value {
    json!({"input_tokens": input, "output_tokens": output, "total_tokens": input + output})
}

/// One call to a tool and then an answer, in 30 input and 12 output tokens. A null score is an error instead.
pub fn sample(id: impl Into<Value>, epoch: u64, score: impl Into<Value>) -> Value {
    let id = id.into();
    let score = score.into();
    let asked = json!({"role": "user", "content": format!("Task {}?", id.to_string().trim_matches('"'))});
    let call = json!({"id": "c1", "function": "echo", "arguments": {"say": "hello"}});
    let calling = json!({"role": "assistant", "content": "", "tool_calls": [call]});
    let result = json!({"role": "tool", "content": "hello", "tool_call_id": "c1"});
    let answer = json!({"role": "assistant", "content": "It is 42."});
    let generation = |input: Value, message: &Value, usage: Value| {
        let output = json!({"choices": [{"message": message, "stop_reason": "stop"}], "usage": usage});
        json!({"event": "model", "model": "m", "input": input, "output": output})
    };
    let mut sample = json!({
        "id": id, "epoch": epoch, "input": asked["content"], "target": "42",
        "messages": [asked, calling, result, answer],
        "model_usage": {"m": usage(30, 12)},
        "events": [
            generation(json!([asked]), &calling, usage(10, 7)),
            {"event": "tool", "id": "c1", "function": "echo", "arguments": call["arguments"], "result": "hello"},
            generation(json!([asked, calling, result]), &answer, usage(20, 5)),
        ],
    });
    match score {
        Value::Null => sample["error"] = json!({"message": "the server went away"}),
        value => sample["scores"] = json!({"correct": {"value": value}}),
    }
    sample
}

/// A log that states this accuracy.
pub fn log(model: &str, accuracy: f64, samples: Vec<Value>) -> Value {
    let results =
        json!({"scores": [{"name": "correct", "scorer": "correct", "metrics": {"accuracy": {"value": accuracy}}}]});
    let scorers = json!([{"name": "correct", "metrics": [{"name": "inspect_ai/accuracy"}]}]);
    let eval = json!({"task": "sums", "model": model, "scorers": scorers});
    json!({"version": 2, "status": "success", "eval": eval, "results": results, "samples": samples})
}

/// Tasks `t1`, `t2` and so on with these scores.
pub fn scored(model: &str, scores: Value) -> Value {
    let scores = scores.as_array().unwrap();
    let mut known = Vec::new();
    known.extend(scores.iter().filter_map(Value::as_f64));
    let samples = (1..).zip(scores).map(|(n, score)| sample(format!("t{n}"), 1, score.clone()));
    log(model, known.iter().sum::<f64>() / known.len() as f64, samples.collect())
}

/// A log as `.eval` members.
pub fn members(mut log: Value) -> Vec<(String, Vec<u8>)> {
    let samples = log.as_object_mut().unwrap().shift_remove("samples").unwrap();
    let named = |it: &Value| {
        (format!("samples/{}_epoch_{}.json", it["id"].as_str().unwrap(), it["epoch"]), it.to_string().into())
    };
    samples.as_array().unwrap().iter().map(named).chain([("header.json".into(), log.to_string().into())]).collect()
}

pub fn zip(members: &[(String, Vec<u8>)]) -> Vec<u8> {
    let mut archive = rawzip::ZipArchiveWriter::new(Vec::new());
    for (name, bytes) in members {
        let (mut entry, config) =
            archive.new_file(name).compression_method(rawzip::CompressionMethod::ZSTD).start().unwrap();
        let mut writer = config.wrap(zstd::Encoder::new(&mut entry, 1).unwrap());
        writer.write_all(bytes).unwrap();
        let (encoder, descriptor) = writer.finish().unwrap();
        encoder.finish().unwrap();
        entry.finish(descriptor).unwrap();
    }
    archive.finish().unwrap()
}
