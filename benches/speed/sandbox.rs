//! What a sandbox adds to a call, and what many episodes at once take.

use std::{
    sync::{Condvar, Mutex},
    time::{Duration, Instant},
};

use sealrun::backend::ChatReply;
use serde_json::json;
use tempfile::TempDir;

use crate::{
    mock,
    support::{self, Figure, audit, figure, median},
};

/// Calls `bash` this many times, then answers.
fn reply(request: &str, calls: usize) -> ChatReply {
    if request.matches(r#""role":"tool""#).count() == calls {
        ChatReply::text("42")
    } else {
        ChatReply::text("").call("bash", r#"{"command":"cat a"}"#)
    }
}

fn study(tasks: usize, url: &str, sandbox: &str, calls: usize) -> TempDir {
    support::study(
        tasks,
        json!({
            "models": {"m": {"api": "openai-chat", "base_url": url, "model": "mock"}},
            "agent": {"tools": ["bash"]},
            "sandbox": {"type": sandbox},
            "workspace": {"files": {"a": "42"}},
            "limits": {"tool_calls": calls + 1},
        }),
    )
}

/// One episode with and without bubblewrap. Set-up is spread over its calls, and so counts too.
pub fn per_call() -> Vec<Figure> {
    const CALLS: usize = 200;
    let url = mock::start(|request| reply(request, CALLS));
    let measure = |sandbox| {
        let dir = study(1, &url, sandbox, CALLS);
        let began = Instant::now();
        audit(dir.path(), "run study.json --out run");
        began.elapsed().as_secs_f64() * 1e3 / CALLS as f64
    };
    let rounds: Vec<_> = (0..3).map(|_| ["none", "bubblewrap"].map(measure)).collect();
    let [bare, sandboxed] = [0, 1].map(|side| median(rounds.iter().map(|round| round[side]).collect()));
    vec![
        figure("ms a turn, without a sandbox", bare, None),
        figure("ms a turn, in bubblewrap", sandboxed, None),
        figure("  added", sandboxed - bare, 25.0),
    ]
}

/// The server holds each episode's first request until all have come, so all are open at once.
pub fn concurrent() -> Vec<Figure> {
    const EPISODES: usize = 100;
    const CALLS: usize = 10;
    let arrived = Mutex::new(0);
    let changed = Condvar::new();
    let url = mock::start(move |request| {
        if request.contains(support::INPUT) {
            let mut count = arrived.lock().unwrap();
            *count += 1;
            changed.notify_all();
            let waited = changed.wait_timeout_while(count, Duration::from_secs(120), |count| *count < EPISODES);
            assert!(!waited.unwrap().1.timed_out(), "the episodes did not all run at once");
        }
        reply(request, CALLS)
    });
    let dir = study(EPISODES, &url, "bubblewrap", CALLS);
    let peak = audit(dir.path(), &format!("run study.json --out run --jobs {EPISODES}"));
    vec![figure("peak MiB for 100 sandboxed episodes at once", peak, 128.0)]
}
