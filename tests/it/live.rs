//! A real model behind a real server.

use serde_json::json;

use crate::support::{Lab, has};

/// The calculator example, with only its first tasks.
fn calculator(tasks: usize) -> Lab {
    let lab = Lab::example("calculator", "study.toml");
    lab.write("tasks.jsonl", lab.read("tasks.jsonl").lines().take(tasks).collect::<Vec<_>>().join("\n"));
    lab.patch(json!({"models": {"smollm2": {"base_url": url()}}}));
    lab
}

pub fn url() -> String {
    std::env::var("SMOLLM2_URL").expect("SMOLLM2_URL names the server of .ci/local-model/serve.sh")
}

/// Points the study's model at the server that a variable of `.ci/common.sh` names.
fn served_by(lab: Lab, variable: &str) -> Lab {
    let url = std::env::var(variable).unwrap_or_else(|_| panic!("{variable} names a server of .ci/common.sh"));
    lab.patch(json!({"models": {"smollm2": {"base_url": url}}}));
    lab
}

#[test]
#[ignore = "needs the model server, Ollama and LiteLLM"]
fn the_calculator_example_runs_live_on_each_server() {
    for server in ["SMOLLM2_URL", "OLLAMA_URL", "LITELLM_URL"] {
        let lab = served_by(calculator(2), server);
        if server == "LITELLM_URL" {
            lab.patch(json!({"models": {"smollm2": {"api_key_env": "LITELLM_MASTER_KEY"}}}));
        }
        lab.run().audit("replay run").exits(0);
        assert_eq!(lab.json("analyze run", 0)["cells"], 4);
        assert!(lab.each("tool_finished", "/result/end").as_array().unwrap().contains(&json!("ok")), "{server}");
    }
}

/// Ollama has a context of 2,048 tokens here. `model` has further keys of the model's.
fn check_that_dropped_input_is_noticed(server: &str, model: &serde_json::Value) {
    let turn = |role, words| json!({"role": role, "content": "word ".repeat(words)});
    let history =
        |turns: usize| -> Vec<_> { (0..turns).flat_map(|_| [turn("user", 240), turn("assistant", 10)]).collect() };
    // Of 8 turns only the first is dropped, which the usage doesn't show.
    for (words, messages, is_dropped) in [(2500, vec![], true), (5, history(8), true), (5, history(2), false)] {
        let lab = served_by(calculator(1), server);
        lab.patch(json!({"models": {"smollm2": model}}));
        lab.rows("tasks.jsonl", [json!({"question": "word ".repeat(words), "answer": 1, "operation": ""})]);
        let study = json!({"arms": null, "analysis": null, "tools": null, "agent": {"messages": messages}});
        let cell = lab.patch(study).patch(json!({"limits": {"per_call_tokens": 8}})).run().cell();
        assert_eq!(cell["status"] == "context_exhausted", is_dropped, "{model}, {words} words: {cell}");
    }
}

#[test]
#[ignore = "needs Ollama"]
fn input_that_ollama_drops_is_a_full_context() {
    check_that_dropped_input_is_noticed("OLLAMA_URL", &json!({}));
}

#[test]
#[ignore = "needs Ollama and LiteLLM, and takes minutes"]
fn so_it_is_by_every_other_route_to_ollama() {
    for api in ["openai-responses", "anthropic"] {
        check_that_dropped_input_is_noticed("OLLAMA_URL", &json!({"api": api}));
    }
    for route in ["by-ollama", "by-ollama-v1"] {
        check_that_dropped_input_is_noticed(
            "LITELLM_URL",
            &json!({"model": route, "api_key_env": "LITELLM_MASTER_KEY"}),
        );
    }
}

#[test]
#[ignore = "needs the model server"]
fn the_server_keeps_to_the_cap_and_reports_a_full_context() {
    let lab = calculator(1);
    let task = |input: String| json!({"question": input, "answer": 1, "operation": ""});
    lab.rows("tasks.jsonl", [task("Tell a long story.".into()), task("word ".repeat(9000))]);
    lab.patch(json!({"arms": null, "analysis": null, "limits": {"per_call_tokens": 3}})).run();
    has(&lab.cells()[0], json!({"status": "truncated", "output_tokens": 3}));
    has(&lab.cells()[1], json!({"status": "context_exhausted", "correct": 0}));
}

#[test]
#[ignore = "needs the model server"]
fn each_api_carries_a_tool_call_streamed_or_not() {
    for (api, stream) in
        ["openai-chat", "openai-responses", "anthropic"].into_iter().flat_map(|api| [(api, false), (api, true)])
    {
        let lab = calculator(1);
        let examples =
            lab.read("study.json").parse::<serde_json::Value>().unwrap()["arms"]["worked"]["messages"].take();
        let model = json!({"api": api, "stream": stream, "require": {"context_tokens": 4096, "only_loaded": true}});
        lab.patch(
            json!({"arms": null, "analysis": null, "agent": {"messages": examples}, "models": {"smollm2": model}}),
        );
        let cell = lab.run().cell();
        has(&cell, json!({"status": "completed", "model_calls": 2, "calls_calculator": 1, "errors_calculator": 0}));
        assert!(cell["cached_tokens"].as_u64() > Some(300), "{api}: {cell}");
        assert!(lab.each("preflight", "/models/smollm2/version")[0].is_string());
    }
}

#[test]
#[ignore = "needs the model server"]
fn the_question_set_runs_live() {
    let lab = Lab::example("questions", "study.toml");
    lab.patch(json!({"tasks": {"sample": 2}, "models": {"smollm2": {"base_url": url()}}})).run();
    assert_eq!(lab.json("analyze run", 0)["cells"], 4);
}

#[test]
#[ignore = "needs the model server"]
fn a_models_rewrite_runs_live_and_is_on_the_episodes_books() {
    let lab = Lab::example("interventions", "study.toml");
    lab.patch(json!({"tasks": {"sample": 1}, "models": {"smollm2": {"base_url": url()}}})).run();
    let rewritten = lab.cells().remove(2);
    has(&rewritten, json!({"arm": "rewritten", "model_calls": 2}));
    assert!(rewritten["intervention_output_tokens"].as_u64() > Some(0) && rewritten["words"].as_u64() > Some(10));
}

#[test]
#[ignore = "needs the model server"]
fn one_model_is_both_the_agent_and_its_user() {
    let lab = Lab::example("library-desk", "study.toml");
    let model = json!({"base_url": url(), "params": {"temperature": 0}});
    let few =
        json!({"seeds": [0], "tasks": {"sample": 1}, "user": {"max_turns": 2}, "limits": {"per_call_tokens": 128}});
    lab.patch(few).patch(json!({"analysis": null, "models": {"clerk": model, "member": model}})).run();
    let cell = lab.cell();
    assert!(cell["user_output_tokens"].as_u64() > Some(0) && cell["output_tokens"].as_u64() > Some(0), "{cell}");
    lab.audit("replay run").exits(0);
}

/// One task for each colour, on the server that the variable names.
fn colours(server: &str) -> Lab {
    let lab = Lab::with(json!({"tools": null, "tasks": {"images": "picture"}, "limits": {"tokens": 16}}));
    let colours = [("red", [255, 0, 0]), ("green", [0, 160, 0]), ("blue", [0, 0, 255])];
    let task = |(name, colour): (&str, _)| {
        lab.write(&format!("{name}.png"), crate::pictures::png(colour, 128));
        json!({"input": "What color is this image? Answer in one word.", "picture": format!("{name}.png"), "target": name})
    };
    lab.rows("tasks.jsonl", colours.map(task));
    let name = if server == "SMOLVLM_URL" { "smolvlm" } else { "smollm2" };
    let model = json!({"api": "openai-chat", "model": name, "params": {"temperature": 0}});
    lab.patch(json!({"models": {"m": null, "smollm2": model}}));
    served_by(lab, server)
}

#[test]
#[ignore = "needs the server of SmolVLM"]
fn smolvlm_names_the_colours_of_pictures() {
    let lab = colours("SMOLVLM_URL");
    lab.run().cells().iter().for_each(|cell| has(cell, json!({"correct": 1})));
    lab.audit("replay run").exits(0);
}

#[test]
#[ignore = "needs the model server and Ollama"]
fn a_model_without_eyes_is_found_in_the_preflight() {
    for server in ["SMOLLM2_URL", "OLLAMA_URL"] {
        let lab = colours(server);
        lab.try_run().exits(3).says("use a model that sees images");
        assert!(lab.episodes().is_empty());
    }
}

#[test]
#[ignore = "needs the model server"]
fn a_model_scan_fits_a_long_transcript_to_the_servers_context() {
    let lab = Lab::empty();
    let output = "Compiling one more module of the project, which takes a while.\n".repeat(220);
    lab.rows("log.jsonl", [json!({"messages": crate::scan::conversation(&[("make", &output)])})]);
    lab.audit("import chat log.jsonl --out logged").exits(0);
    let study = json!({"models": {"smollm2": {"api": "openai-chat", "base_url": url(), "model": "smollm2"}}});
    lab.write("reader.json", study.to_string());
    lab.json("scan logged --ask built=Built? --study reader.json --out run", 0);
    // A model this small seldom keeps to the form of a verdict, so only the reading is checked.
    let cells = lab.cells();
    assert!(cells.len() > 1 && cells.iter().all(|cell| cell["status"] != "context_exhausted"), "{cells:?}");
}
