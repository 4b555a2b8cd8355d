//! The books never say less than the provider's bill.

use serde_json::{Value, json};

use super::{answer_with, claude, lab, right_answer, server, strict_server};
use crate::support::{
    Lab, has,
    mock::{Act, Mock},
    near,
    puppet::{chat, with},
};

fn price() -> Value {
    json!({"input": 3, "output": 15})
}

#[test]
fn anthropics_cache_is_booked_at_its_own_rates() {
    let usage = json!({
        "input_tokens": 10, "cache_creation_input_tokens": 100, "cache_read_input_tokens": 200, "output_tokens": 5,
    });
    let mock = server(move |_| claude("42", "end_turn", usage.clone()));
    let lab = lab(&mock, json!({"api": "anthropic", "price": price()}));
    near(&lab.run().cell()["cost"], (10.0 * 3.0 + 100.0 * 3.75 + 200.0 * 0.3 + 5.0 * 15.0) / 1e6);
}

#[test]
fn a_write_that_lasts_an_hour_costs_twice_the_input() {
    let usage = json!({
        "input_tokens": 10, "cache_creation_input_tokens": 100, "output_tokens": 5,
        "cache_creation": {"ephemeral_1h_input_tokens": 100, "ephemeral_5m_input_tokens": 0},
    });
    let mock = server(move |_| claude("42", "end_turn", usage.clone()));
    let lab = lab(&mock, json!({"api": "anthropic", "price": price()}));
    near(&lab.run().cell()["cost"], (10.0 * 3.0 + 100.0 * 6.0 + 5.0 * 15.0) / 1e6);
}

#[test]
fn a_recorded_compaction_is_on_the_books() {
    let usage = json!({"input_tokens": 2300, "output_tokens": 100, "iterations": [
        {"type": "compaction", "input_tokens": 180_000, "output_tokens": 3500},
        {"type": "message", "input_tokens": 2300, "output_tokens": 100},
    ]});
    let mock = Mock::start(move |_| claude("42", "end_turn", usage.clone()));
    let lab = Lab::upstream(&mock.url);
    let program = lab.puppet("record --out run --price 3,15");
    let edits = json!({"max_tokens": 200, "context_management": {"edits": [{"type": "compact_20260112"}]}});
    let body = with(chat(&"word ".repeat(150_000)), edits);
    assert_eq!(program.post("/anthropic/v1/messages", body).status, 200);
    program.end().exits(0);
    lab.audit("verify run").exits(0);
    has(&lab.cell(), json!({"input_tokens": 182_300, "output_tokens": 3600}));
    near(&lab.cell()["cost"], 0.6009);
}

#[test]
fn reasoning_that_is_counted_apart_is_booked_as_output() {
    let totals = json!({"prompt_tokens": 20, "completion_tokens": 2, "total_tokens": 42});
    let detailed = with(totals.clone(), json!({"completion_tokens_details": {"reasoning_tokens": 20}}));
    for usage in [totals, detailed] {
        let mock = strict_server(move |_| answer_with(json!({"usage": usage})));
        let cell = lab(&mock, json!({"price": price()})).run().cell();
        has(&cell, json!({"status": "completed", "correct": 1, "output_tokens": 22}));
        near(&cell["cost"], (20.0 * 3.0 + 22.0 * 15.0) / 1e6);
    }
}

#[test]
fn a_reported_cost_above_the_price_is_booked_and_stops_the_run_at_its_budget() {
    let mock = server(|_| answer_with(json!({"usage": {"cost": 0.6}})));
    let lab = lab(&mock, json!({"provider": "openrouter", "price": price()}));
    lab.tasks(5).patch(json!({"limits": {"tokens": 64, "report_tokens": 0}, "budget": {"cost": 1}}));
    has(&lab.json("run study.json --out run -j1", 3), json!({"pause": "budget", "scored": 2}));
    near(&lab.cells()[0]["cost"], 0.6);
    assert_eq!(lab.findings("run", 3), ["incomplete_run", "budget_overrun"]);
    let report = lab.json("verify run", 3);
    assert_eq!(report["verdicts"]["accounting"], "unproved");
    assert!(super::stamps(&report).contains(&"over_budget"));
}

#[test]
fn ordinary_client_traffic_passes_a_limit_and_an_upload_is_free() {
    let mock = Mock::start(|seen| match seen.path() {
        "/v1/files" => Act::ok(json!({"id": "file-1"})),
        "/v1/responses/compact" => Act::ok(json!({"output": [], "usage": {"input_tokens": 7, "output_tokens": 3}})),
        _ => right_answer(seen),
    });
    let lab = Lab::upstream(&mock.url);
    let program = lab.puppet("record --out run --tokens 50000");
    let request = json!({"model": "mock", "input": "hi"});
    for tool in [
        json!({"type": "web_search", "external_web_access": false}),
        json!({"type": "tool_search", "execution": "client", "parameters": {}}),
    ] {
        assert_eq!(program.post("/v1/responses", with(request.clone(), json!({"tools": [tool]}))).status, 200);
    }
    assert_eq!(program.post("/v1/responses/compact", request).status, 200);
    assert_eq!(program.post("/v1/files", "--boundary\r\n\r\nnotes\r\n--boundary--").status, 200);
    program.end().exits(0);
    let usage = lab.json("verify run", 0)["usage"].take();
    has(&usage, json!({"input_tokens": 47, "output_tokens": 13, "unsettled_tokens": 0}));
}

#[test]
fn a_gateways_own_figures_are_booked() {
    let hour = json!({"cache_creation_tokens": 10, "cache_creation_token_details": {"ephemeral_1h_input_tokens": 10}});
    let own_key = json!({"cost": 0.002, "is_byok": true, "cost_details": {"upstream_inference_cost": 0.036}});
    for (usage, cost) in [(json!({"prompt_tokens_details": hour}), (30.0 + 60.0 + 75.0) / 1e6), (own_key, 0.038)] {
        let mock = server(move |_| answer_with(json!({"usage": usage})));
        near(&lab(&mock, json!({"price": price()})).run().cell()["cost"], cost);
    }
}

#[test]
fn a_provider_that_reports_its_bill_is_believed_below_the_price_too() {
    let by_price = (20.0 * 3.0 + 5.0 * 15.0) / 1e6;
    let cheap = json!({"cost": 0.00001});
    let fee_alone = json!({"cost": 0.00001, "is_byok": true});
    for (provider, usage, cost) in
        [("openrouter", cheap.clone(), 0.00001), ("openrouter", fee_alone, by_price), ("vllm", cheap, by_price)]
    {
        let mock = server(move |_| answer_with(json!({"usage": usage})));
        near(&lab(&mock, json!({"provider": provider, "price": price()})).run().cell()["cost"], cost);
    }
}

#[test]
fn a_merge_keeps_a_shards_overrun() {
    let mock = server(|_| answer_with(json!({"usage": {"cost": 0.6}})));
    let lab = lab(&mock, json!({"provider": "openrouter", "price": price()}));
    lab.tasks(2).patch(json!({"limits": {"tokens": 64, "report_tokens": 0}, "budget": {"cost": 1}}));
    for shard in 1..=2 {
        lab.audit(&format!("run study.json --shard {shard}/2 --out shard{shard}"));
        lab.audit(&format!("close shard{shard} --reason over"));
        assert_eq!(lab.json(&format!("verify shard{shard}"), 3)["verdicts"]["accounting"], "unproved");
    }
    lab.audit("merge shard1 shard2 --out run");
    assert_eq!(lab.findings("run", 3), ["budget_overrun"]);
}
