//! Runs through a notary, each in a process of its own. `vectors/notarized.rs` has what an author can forge.

mod crashes;
mod runs;
mod service;

use serde_json::Value;

use crate::support::{
    Lab, Said,
    mock::{Act, Mock, Seen},
    notary::Notary,
};

const PROVIDERS_KEY: &str = "sk-held-by-the-notary-0123456789";

/// A study on a mock, whose key only the notary has.
struct Setting {
    lab: Lab,
    mock: Mock,
    notary: Notary,
}

impl Setting {
    fn new(handler: impl Fn(&Seen) -> Act + Send + Sync + 'static) -> Self {
        Self::with_client("--name author", handler)
    }

    fn with_client(flags: &str, handler: impl Fn(&Seen) -> Act + Send + Sync + 'static) -> Self {
        let mock = Mock::start(handler);
        let mut lab = Lab::served(&mock.url);
        lab.env.push(("HELD".into(), PROVIDERS_KEY.into()));
        let notary = lab.join_notary(&format!("HELD={}", mock.url), flags);
        lab.env.remove(0);
        Self { lab, mock, notary }
    }

    /// The command with `--notary-url URL`.
    fn through(&self, words: &str) -> String {
        let (words, program) =
            words.split_once(" -- ").map_or((words, String::new()), |(own, rest)| (own, format!(" -- {rest}")));
        format!("{words} --notary-url {}{program}", self.notary.url)
    }

    fn audit(&self, words: &str) -> Said {
        self.lab.audit(&self.through(words))
    }

    /// The report of a reader who trusts the notary.
    fn report(&self, run: &str, code: i32) -> Value {
        self.lab.json(&format!("verify {run} --notary {}", self.notary.fingerprint), code)
    }
}

fn codes(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|it| it["code"].as_str().unwrap()).collect()
}
