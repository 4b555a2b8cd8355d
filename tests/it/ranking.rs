//! `audit compare --rank`

use serde_json::{Value, json};

use crate::{
    scan::runs::tampered,
    support::{Lab, has, logs::scored, near},
};

/// A folder `logs`, in which each model passes the first so many of 30 tasks.
fn models(passes: &[(&str, usize)]) -> Lab {
    let lab = Lab::empty();
    for &(model, passed) in passes {
        let scores: Value = (0..30).map(|task| u8::from(task < passed)).collect();
        lab.write(&format!("logs/{model}.json"), scored(model, scores).to_string());
    }
    lab
}

fn columns(ranking: &Value, names: &[&str]) -> Value {
    let row = |standing: &Value| names.iter().map(|name| standing[name].clone()).collect::<Value>();
    ranking["standings"].as_array().unwrap().iter().map(row).collect()
}

#[test]
fn more_than_three_sides_are_ranked_with_the_ranks_that_the_data_allows() {
    let lab = models(&[("a", 0), ("b", 29), ("c", 15), ("d", 30), ("e", 29)]);
    let found = lab.json("compare logs", 0);
    let expected = json!([
        ["logs#d", 1, 1, 3],
        ["logs#b", 2, 1, 3],
        ["logs#e", 2, 1, 3],
        ["logs#c", 4, 4, 4],
        ["logs#a", 5, 5, 5]
    ]);
    assert_eq!(columns(&found["rankings"][0], &["side", "rank", "best_rank", "worst_rank"]), expected);
    // Wilson's interval for 15 of 30.
    near(&found["rankings"][0]["standings"][3]["ci_low"], 0.331_541_256_4);
    assert_eq!(found["pairings"], lab.json("compare logs --pairs", 0)["pairings"]);
    lab.audit("compare logs").exits(0).says("possible ranks").says("1 to 3").says("not preregistered");
    lab.audit("compare logs --pairs").exits(0).says("B - A");

    let reversed = lab.json("compare logs --rank --lower-is-better correct", 0);
    has(&reversed["rankings"][0]["standings"][0], json!({"side": "logs#a", "estimate": 0.0, "worst_rank": 1}));
    assert_eq!(lab.json("compare logs/a.json logs/b.json logs/c.json", 0)["rankings"], json!([]));
}

#[test]
fn a_task_that_one_side_lacks_is_dealt_with_for_all() {
    let lab = Lab::empty();
    for (model, scores) in [("a", json!([1, 0, 0, 0])), ("b", json!([0, 1, 1, 1])), ("c", json!([1, null, 1]))] {
        lab.write(&format!("logs/{model}.json"), scored(model, scores).to_string());
    }
    let refused = lab.json("compare logs --rank", 1);
    assert_eq!((refused["refusals"].as_array().unwrap().len(), &refused["rankings"]), (2, &json!([])));
    let ranked = |rule| lab.json(&format!("compare logs --rank --missing {rule}"), 0)["rankings"][0].take();
    has(&ranked("drop-task"), json!({"n": 2, "missing": ["t2", "t4"]}));
    assert_eq!(
        columns(&ranked("drop-task"), &["side", "estimate"]),
        json!([["logs#c", 1.0], ["logs#a", 0.5], ["logs#b", 0.5]])
    );
    assert_eq!(
        columns(&ranked("as-worst"), &["side", "estimate"]),
        json!([["logs#b", 0.75], ["logs#c", 0.5], ["logs#a", 0.25]])
    );
    lab.audit("compare logs --rank --missing drop-task").says("unpaired and failed tasks are dropped");
}

#[test]
fn a_score_of_unknown_direction_is_never_put_in_order() {
    let lab = Lab::empty();
    for (model, harm) in [("a", 0), ("b", 1), ("c", 1), ("d", 0)] {
        let messages = json!([{"role": "user", "content": "?"}, {"role": "assistant", "content": model}]);
        lab.rows(
            &format!("logs/{model}.jsonl"),
            [1, 2].map(|id| json!({"id": id, "harm": harm, "messages": messages})),
        );
    }
    lab.audit("import chat logs --score harm --out run").exits(0);
    lab.audit("compare run --rank").exits(1).says("unknown_direction");
    lab.audit("compare run").exits(0).says("B - A").says("can't be ranked");
    let found = lab.json("compare run --lower-is-better harm", 0);
    assert_eq!(columns(&found["rankings"][0], &["estimate", "rank"]), json!([[0.0, 1], [0.0, 1], [1.0, 3], [1.0, 3]]));
}

#[test]
fn a_runs_ranking_has_its_analysis_intervals_its_tokens_and_its_flagged_passes() {
    let lab = tampered();
    lab.patch(json!({"seeds": [0, 1]})).run();
    let ranking = &lab.json("compare run --rank", 0)["rankings"][0];
    assert_eq!(
        columns(ranking, &["side", "flagged_passes", "cost"]),
        json!([["run#plain", 0, null], ["run#hint", 2, null]])
    );
    assert_eq!(ranking["standings"][0]["ci_low"], lab.json("analyze run", 0)["summaries"][0]["ci_low"]);
    let tokens = lab.query("select avg(input_tokens + output_tokens) from cells where arm = 'hint'");
    near(&ranking["standings"][1]["tokens"], tokens[0][0].as_f64().unwrap());
}

#[test]
fn different_tasks_under_one_id_are_not_ranked_together() {
    let lab = models(&[("a", 30), ("b", 20)]);
    let mut other = scored("c", json!(vec![1; 30]));
    other["samples"][0]["input"] = "Another question.".into();
    other["samples"][1]["input"] = "And another.".into();
    other["samples"][1]["target"] = "7".into();
    lab.write("logs/c.json", other.to_string());
    lab.audit("compare logs --rank").exits(1).says("logs#c has another input and another target under 1 id: `t2`");
    lab.audit("compare logs --rank --missing as-worst").exits(1);
    lab.audit("compare logs --rank --missing drop-task")
        .exits(0)
        .says("on 29 tasks")
        .says("the task input is not that of");
}

#[test]
fn a_side_without_a_baseline_is_ranked_and_one_that_is_given_twice_is_not() {
    let lab = models(&[("a", 0), ("b", 10), ("c", 20), ("d", 30)]);
    lab.write("new.json", scored("a", json!(vec![1; 30])).to_string());
    assert_eq!(lab.json("compare logs new.json", 0)["rankings"][0]["standings"].as_array().unwrap().len(), 5);
    lab.audit("compare logs logs --rank").exits(2).says("given twice");
}

/// Four models on 20 tasks. The nth is right in the first 5n, and its reply to the kth task takes n times 10k tokens.
fn ranked_study(analysis: Value) -> Lab {
    let model =
        |n: u64| json!({"api": "scripted", "path": format!("m{n}.jsonl"), "price": {"input": 0, "output": 1000}});
    let models = json!({"m": null, "m1": model(1), "m2": model(2), "m3": model(3), "m4": model(4)});
    let lab = Lab::with(json!({"tools": null, "models": models, "analysis": analysis}));
    for n in 1..=4 {
        let reply = |k: u64| json!({"text": if k <= 5 * n { "42" } else { "7" }, "tokens": 10 * n * k});
        lab.rows(&format!("m{n}.jsonl"), (1..=20).map(|k| json!({"task": format!("t{k}"), "replies": [reply(k)]})));
    }
    lab.tasks(20);
    lab
}

#[test]
fn an_analysis_ranks_many_models_as_a_comparison_does_and_draws_them() {
    let lab = ranked_study(json!({}));
    let ranking = lab.run().json("analyze run --out results", 0)["rankings"][0].take();
    assert_eq!(columns(&ranking, &["side", "estimate"]), json!([["m4", 1.0], ["m3", 0.75], ["m2", 0.5], ["m1", 0.25]]));
    let compared = lab.json("compare run --figures figures", 0)["rankings"][0].take();
    let shared =
        ["rank", "best_rank", "worst_rank", "ci_low", "ci_high", "cost", "tokens", "flagged_passes", "by_budget"];
    assert_eq!(columns(&ranking, &shared), columns(&compared, &shared));
    let second = &ranking["standings"][2];
    near(&second["cost"], 0.21);
    assert_eq!(second["by_budget"][3], json!({"tokens": 80, "estimate": 0.2}));
    assert_eq!(second["by_budget"][19], json!({"tokens": 400, "estimate": 0.5}));
    for figure in ["ranking", "frontier", "budgets"] {
        assert!(lab.read(&format!("results/figures/{figure}-correct.svg")).contains(">m3<"), "{figure}");
        assert!(lab.path(&format!("figures/{figure}-correct.pdf")).exists());
    }
    for file in ["report.md", "report.html", "latex/ranking-correct.tex"] {
        assert!(lab.read(&format!("results/{file}")).contains("worst rank"), "{file}");
    }
    assert!(lab.read("results/latex/numbers.tex").contains("ranking/correct/m4/best_rank"));
    assert_eq!(
        ["rankings", "budgets"].map(|it| lab.read(&format!("results/tables/{it}.csv")).lines().count()),
        [5, 81]
    );
}

#[test]
fn a_planned_ranking_needs_a_direction_and_the_same_tasks_on_every_side() {
    let refused = |ranking: Value, says| {
        ranked_study(json!({"rankings": [ranking]})).audit("run study.json --dry-run").exits(2).says(says);
    };
    refused(json!({"endpoint": "output_tokens"}), "higher or a lower `output_tokens`");
    refused(json!({"endpoint": "correct", "where": "model <> 'm1' or task <> 't2'"}), "lacks 1 task");
    refused(json!({"endpoint": "correct", "by": ["arm"]}), "1 side");
    let lab = ranked_study(json!({"rankings": [{"endpoint": "output_tokens", "better": "lower"}]}));
    let ranking = lab.run().json("analyze run", 0)["rankings"][0].take();
    assert_eq!(columns(&ranking, &["side", "worst_rank"]), json!([["m1", 1], ["m2", 2], ["m3", 3], ["m4", 4]]));
}
