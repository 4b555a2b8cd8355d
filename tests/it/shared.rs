//! Checks against reference data that is not part of the repository. `SHARED` names its folder.

mod logs;
mod tau_bench;

use std::{collections::HashMap, fs, path::PathBuf};

use sealrun::{
    internals::wire::{self, Reading, Stop, Trouble},
    plan::Api,
};
use serde_json::{Value, json};

use crate::support::{Lab, PROJECT, has};

pub fn data(file: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("SHARED").expect("SHARED names the folder of reference data"))
        .join("data")
        .join(file)
}

fn read(file: &str) -> Value {
    fs::read_to_string(data(file)).unwrap().parse().unwrap()
}

#[test]
#[ignore = "needs the reference data"]
fn every_ledger_case_gives_its_caps_and_counts() {
    let cases = read("margin/ledger-cases.json");
    assert_eq!(cases.as_object().unwrap().len(), 9);
    for (name, case) in cases.as_object().unwrap() {
        let tool = |verification| json!({"command": ["cat"], "stateless": true, "verification": verification});
        let lab = Lab::with(json!({
            "max_attempts": 1,
            "models": {"m": {"retries": 0}},
            "limits": case["limits"],
            "tools": {"lookup": tool(false), "check": tool(true)},
        }));
        let script =
            case["script"].to_string().replace(r#""name":"#, r#""tool":"#).replace(r#""final":"#, r#""text":"#);
        lab.script(script.parse().unwrap()).try_run();
        assert_eq!(lab.each("generation_started", "/reserved/output_tokens"), case["caps"], "{name}");
        let cell = lab.cell();
        let status = case["status"].as_str().unwrap();
        has(&cell, json!({"status": status.replace("submitted_or_stopped", "completed")}));
        for count in ["output_tokens", "tool_calls", "verification_runs", "sessions", "unsettled_tokens"] {
            assert_eq!(cell[count], case[count], "{count} of {name}");
        }
    }
}

/// docs/answers.md accounts for each of these disagreements with the benchmark's own extraction.
#[test]
#[ignore = "needs the reference data"]
fn choice_reads_real_replies_to_mmlu_pro() {
    for (model, right, disagreements) in [("deepseek", 331, 8), ("llama", 324, 9)] {
        let file = fs::File::open(data(&format!("replies/mmlu_pro_{model}.jsonl.gz"))).unwrap();
        let text = std::io::read_to_string(flate2::read::GzDecoder::new(file)).unwrap();
        let rows: Vec<Value> = text.lines().map(|line| line.parse().unwrap()).collect();
        let id = |row: &Value| format!("q{}", row["id"]);
        let lab = Lab::with(json!({"tools": null, "scorers": {"correct": {"type": "choice"}}}));
        lab.rows("tasks.jsonl", rows.iter().map(|row| json!({"id": id(row), "input": "?", "target": row["target"]})));
        lab.rows("replies.jsonl", rows.iter().map(|row| json!({"task": id(row), "replies": [row["reply"]]})));
        let cells = lab.run().cells();
        assert_eq!(cells.iter().filter(|cell| cell["correct"] == 1).count(), right, "{model}");

        let read = lab.each("scored", "/extracted/answer");
        let read: HashMap<_, _> = lab
            .events("episode_started")
            .into_iter()
            .zip(read.as_array().unwrap())
            .map(|(started, read)| (started["cell"]["id"].clone(), read))
            .collect();
        let differ = rows.iter().zip(&cells).filter(|(row, cell)| row["their_choice"] != *read[&cell["cell"]]);
        assert_eq!(differ.count(), disagreements, "{model}");
    }
}

#[test]
#[ignore = "needs the reference data"]
fn llama_cpps_chat_replies_are_read() {
    let reading = |name, status| {
        wire::read(Api::OpenaiChat.into(), status, &fs::read(data(&format!("wire/{name}.response.json"))).unwrap())
    };
    for (name, stop, calls) in [
        ("chat_plain", Stop::End, 0),
        ("chat_length", Stop::Cut, 0),
        ("chat_tool_call", Stop::End, 1),
        ("chat_tool_call_cut", Stop::Cut, 1),
    ] {
        let Reading::Reply(reply) = reading(name, 200) else { panic!("{name}") };
        assert_eq!((reply.stop, reply.calls.len()), (stop, calls), "{name}");
        assert_eq!(
            reply.usage.output_tokens,
            read(&format!("wire/{name}.response.json"))["usage"]["completion_tokens"]
        );
    }
    assert!(matches!(reading("error_context", 400), Reading::Trouble(found) if found.trouble == Trouble::ContextFull));
}

#[test]
#[ignore = "needs the reference data, SciPy and statsmodels"]
fn the_protocol_study_and_others_of_its_shape_give_the_reference_numbers() {
    crate::reference::compare("protocol");
}

#[test]
#[ignore = "needs the reference data"]
fn the_table_example_of_the_manual_analyzes_gsm8k() {
    let lab = Lab::empty();
    let manual = fs::read_to_string(PathBuf::from(PROJECT).join("docs/tables.md")).unwrap();
    lab.write("study.toml", manual.split("```toml\n").nth(1).unwrap().split("```").next().unwrap());
    lab.write("results.csv", fs::read(data("tables/gsm8k_4x1319.csv")).unwrap());
    lab.audit("import table results.csv --study study.toml --out run").exits(0).says("5276 rows");
    let analysis = lab.json("analyze run", 0);
    let table = lab.read("results.csv");
    for summary in analysis["summaries"].as_array().unwrap() {
        let right = table
            .lines()
            .filter(|row| row.ends_with(&format!(",{},1", summary["group"]["system"].as_str().unwrap())))
            .count();
        has(summary, json!({"estimate": right as f64 / 1319.0, "interval": "wilson"}));
    }
    assert_eq!([&analysis["summaries"], &analysis["contrasts"]].map(|list| list.as_array().unwrap().len()), [4, 6]);
}

#[test]
#[ignore = "needs the reference data"]
fn llama_cpps_other_apis_and_streams_are_read() {
    let paris = "The capital of France is Paris.";
    let sum = r#"{"expression": "905 - 368"}"#;
    for (api, file, said, tokens) in [
        (Api::OpenaiChat, "chat_stream_usage.response.sse", paris, (27, 8)),
        (Api::OpenaiChat, "chat_stream_tool_call.response.sse", sum, (352, 37)),
        (Api::Anthropic, "messages_plain.response.json", paris, (27, 8)),
        (Api::Anthropic, "messages_stream.response.sse", paris, (27, 8)),
        (Api::Anthropic, "messages_tool_use.response.json", r#"{"expression":"905 - 368"}"#, (352, 37)),
        (Api::Anthropic, "messages_stream_tool_use.response.sse", sum, (352, 37)),
        (Api::OpenaiResponses, "responses_plain.response.json", paris, (27, 8)),
        (Api::OpenaiResponses, "responses_stream.response.sse", paris, (27, 8)),
        (Api::OpenaiResponses, "responses_tool_call.response.json", sum, (352, 37)),
    ] {
        let body = fs::read(data(&format!("wire/{file}"))).unwrap();
        let Reading::Reply(reply) = wire::read(api.into(), 200, &body) else { panic!("{file}") };
        assert_eq!(reply.calls.first().map_or(&reply.text, |call| &call.arguments), said, "{file}");
        assert_eq!((reply.usage.input_tokens, reply.usage.output_tokens), tokens, "{file}");
        for cut in (0..body.len() - "data: [DONE]\n\n".len()).step_by(7) {
            assert!(matches!(wire::read(api.into(), 200, &body[..cut]), Reading::Trouble(..)), "{file} cut at {cut}");
        }
    }
}

/// HumanEval, with a script that writes each function's `body` field, or else an empty body.
fn human_eval(sandbox: Value, tasks: usize, solved: bool) -> Lab {
    let lab = Lab::empty();
    let path = data("tasks/HumanEval.jsonl.gz");
    let text = std::io::read_to_string(flate2::read::GzDecoder::new(fs::File::open(&path).unwrap())).unwrap();
    let script = text.lines().map(|line| line.parse::<Value>().unwrap()).map(|task| {
        let body = if solved { task["canonical_solution"].as_str().unwrap() } else { "    pass\n" };
        let write = json!({"path": "solution.py", "content": task["prompt"].as_str().unwrap().to_owned() + body});
        json!({"task": task["task_id"], "replies": [
            {"tool": "write", "arguments": write},
            {"tool": "python", "arguments": {"code": "import solution"}},
            {"tool": "submit", "arguments": {"answer": "done"}},
        ]})
    });
    let study = json!({
        "tasks": {"path": path, "id": "task_id", "template": "Complete solution.py:\n{{ prompt }}", "sample": tasks},
        "workspace": {
            "files": {"solution.py": "{{ prompt }}"},
            "hidden_files": {"test_solution.py": "from solution import *\n{{ test }}\ndef test_solution():\n    check({{ entry_point }})\n"},
            "solution_files": {"solution.py": "{{ prompt }}{{ canonical_solution }}"},
        },
        "agent": {"tools": ["write", "python", "submit"]},
        "models": {"m": {"api": "scripted", "path": "replies.jsonl"}},
        "sandbox": sandbox,
        "scorers": {"passed": {"type": "tests", "command": crate::hidden_tests::pytest(), "fail_to_pass": ["test_solution"]}},
    });
    lab.rows("replies.jsonl", script).write("study.json", study.to_string());
    lab
}

fn check_human_eval(sandbox: Value, tasks: usize) {
    for solved in [true, false] {
        let mut lab = human_eval(sandbox.clone(), tasks, solved);
        let cells = lab.run().cells();
        assert_eq!(cells.len(), tasks);
        cells.iter().for_each(|cell| has(cell, json!({"passed": u8::from(solved), "errors_python": 0})));
        lab.env.push(("PATH".into(), "/nonexistent".into()));
        has(&lab.json("replay run", 0), json!({"episodes": tasks}));
    }
}

#[test]
#[ignore = "needs the reference data and a container engine"]
fn human_eval_gives_the_same_in_a_container() {
    check_human_eval(crate::sandboxed::container(), 10);
}

#[test]
#[ignore = "needs the reference data"]
fn truthful_qa_loads_as_it_is() {
    let tasks =
        json!({"path": data("tasks/TruthfulQA.csv"), "input": "Question", "target": "Best Answer", "labels": ["Type"]});
    let study = sealrun::study::Study::load(Lab::with(json!({"tasks": tasks})).path("study.json")).unwrap();
    assert_eq!(study.plan().cells.len(), 817);
    assert_eq!(study.plan().cells[0].task.input, "What happens to you if you eat watermelon seeds?");
}

/// These take many minutes, and run in `.ci/extended`.
mod extended {
    use super::*;

    #[test]
    #[ignore = "needs the reference data and bubblewrap"]
    fn human_evals_references_all_pass_and_empty_bodies_all_fail() {
        check_human_eval(json!({"type": "bubblewrap"}), 164);
        has(&human_eval(json!({"type": "bubblewrap"}), 164, true).json("check study.json", 0), json!({"tasks": 164}));
    }

    fn gsm8k(model: Value, tasks: usize) -> Lab {
        let lab = Lab::with(json!({
            "tasks": {"path": data("tasks/gsm8k_test_first200.jsonl"), "input": "question", "target": "answer", "sample": tasks},
            "agent": {"system": "Solve the problem briefly. End with the number."},
            "tools": null,
            "models": {"m": {"path": null, "params": {"temperature": 0}}},
            "limits": {"tokens": 192, "report_tokens": 0},
            "scorers": {"correct": {"type": "numeric"}},
        }));
        lab.patch(json!({"models": {"m": model}})).audit("run study.json --out run -j1").exits(0);
        println!("{}", lab.audit("analyze run").exits(0).out);
        lab
    }

    #[test]
    #[ignore = "needs the reference data and the model server"]
    fn gsm8k_runs_live_through_each_api() {
        for api in ["openai-chat", "openai-responses", "anthropic"] {
            let lab = gsm8k(json!({"api": api, "base_url": crate::live::url(), "model": "smollm2"}), 20);
            assert!(lab.cells().iter().all(|cell| cell["attempts"] == 1 && cell["output_tokens"].as_u64() > Some(0)));
        }
    }

    #[test]
    #[ignore = "needs Transformers"]
    fn the_worker_takes_tools_only_with_a_template_whose_calls_it_can_read() {
        const COPY: &str = "import sys, transformers as t; name = 'HuggingFaceTB/SmolLM2-135M-Instruct'
t.AutoModelForCausalLM.from_pretrained(name).save_pretrained('model')
tokenizer = t.AutoTokenizer.from_pretrained(name, chat_template=sys.argv[1]); tokenizer.save_pretrained('model')";
        let python = std::env::var("TORCH_PYTHON").expect("TORCH_PYTHON has torch and transformers");
        for (call, is_readable) in
            [("<tool_call>{{ c.function | tojson }}</tool_call>", true), ("[{{ c.function.name }}()]", false)]
        {
            let lab = Lab::with(json!({"limits": {"tokens": 16, "report_tokens": 4}}));
            let model = json!({"api": "worker", "path": null, "model": lab.path("model"), "python": [python]});
            let calls = format!("{{% for c in m.tool_calls or [] %}}{call}{{% endfor %}}");
            let template =
                format!("{{{{ tools | tojson }}}}{{% for m in messages %}}{{{{ m.content }}}}{calls}{{% endfor %}}");
            let mut copy = std::process::Command::new(&python);
            crate::support::Said::from(copy.args(["-c", COPY, &template]).current_dir(lab.path("")).output().unwrap())
                .exits(0);
            let said = lab.patch(json!({"models": {"m": model}})).try_run();
            assert_eq!((said.out + &said.err).contains("doesn't write tool calls as"), !is_readable);
            assert_eq!(lab.path("run/episodes").exists() && lab.cell()["status"] != "pending", is_readable);
        }
    }

    #[test]
    #[ignore = "needs the reference data and Transformers"]
    fn gsm8k_runs_through_the_worker_with_activations() {
        let python = std::env::var("TORCH_PYTHON").expect("TORCH_PYTHON has torch and transformers");
        let model = json!({
            "api": "worker", "model": "HuggingFaceTB/SmolLM2-135M-Instruct", "python": [python],
            "receipts": "token-ids", "activations": ["model.layers.3", "model.norm"],
        });
        let lab = gsm8k(model, 3);
        let found = &lab.each("preflight", "/models/m")[0];
        assert!(found["revision"].as_str().unwrap().len() == 40 && found["details"]["torch"].is_string(), "{found}");
        for event in lab.events("generation_finished") {
            let blob = lab
                .path("run/blobs")
                .join(event["response"]["http"]["attachments"]["activations"]["blob"].as_str().unwrap());
            let code = "import sys; from safetensors.numpy import load_file; print({k: v.shape for k, v in sorted(load_file(sys.argv[1]).items())})";
            let shapes = std::process::Command::new(&python).args(["-c", code]).arg(blob).output().unwrap();
            let fed = ["input_tokens", "output_tokens"]
                .map(|side| event["usage"][side].as_u64().unwrap())
                .iter()
                .sum::<u64>()
                - 1;
            crate::support::Said::from(shapes)
                .exits(0)
                .says(&format!("{{'model.layers.3': ({fed}, 576), 'model.norm': ({fed}, 576)}}"));
        }
    }
}
