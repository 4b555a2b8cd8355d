//! margin-arena's books, kept again from its rows.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::log::python::items;
use sealrun_core::json;

#[derive(Debug, Deserialize, Serialize)]
pub struct Limits {
    tokens: u64,
    report_tokens: u64,
    per_call_tokens: u64,
    tool_calls: Option<u64>,
    verification_runs: Option<u64>,
    sessions: u64,
    seconds: Value,
}

#[derive(Debug)]
pub struct Ledger {
    limits: Limits,
    phase: &'static str,
    /// The tokens of the work, and those of the report.
    used: [u64; 2],
    reserved: u64,
    tool_calls: u64,
    verification_runs: u64,
    pub sessions: u64,
    /// The usage in the latest raw response, and how many token ids that has.
    receipt: Option<(Value, u64)>,
}

impl Ledger {
    pub fn new(limits: &Value) -> Result<Self, String> {
        let limits = Limits::deserialize(limits).map_err(|error| format!("its limits are malformed: {error}"))?;
        require(limits.report_tokens < limits.tokens, "its report has all the tokens")?;
        Ok(Self {
            limits,
            phase: "work",
            used: Default::default(),
            reserved: Default::default(),
            tool_calls: Default::default(),
            verification_runs: Default::default(),
            sessions: 1,
            receipt: Default::default(),
        })
    }

    fn work_left(&self) -> u64 {
        (self.limits.tokens - self.limits.report_tokens).saturating_sub(self.used[0])
    }

    /// Whether the limit of this name allows no more.
    fn is_spent(&self, limit: &str) -> bool {
        match limit {
            "tool_calls" => self.limits.tool_calls.is_some_and(|most| self.tool_calls >= most),
            "verification_runs" => self.limits.verification_runs.is_some_and(|most| self.verification_runs >= most),
            _ => limit == "sessions" && self.sessions >= self.limits.sessions,
        }
    }

    /// Takes a row. An error says which rule it breaks.
    pub fn take(&mut self, kind: &str, data: &Value) -> Result<(), String> {
        require(self.phase != "closed", "it comes after the trial's end")?;
        let reporting = usize::from(self.phase == "report");
        match kind {
            "finalization" => {
                let due = self.work_left() == 0 || self.is_spent("tool_calls");
                require(due && self.phase == "work" && self.reserved == 0, "the work ends although no limit ran out")?;
                self.phase = "report";
            }
            "generation_start" => {
                require(self.reserved == 0, "a generation starts while another is open")?;
                let left = [self.work_left(), self.limits.report_tokens - self.used[1]][reporting];
                self.reserved = left.min(self.limits.per_call_tokens);
                let wrong = format!("its cap is {}, and the ledger gives {}", data["cap"], self.reserved);
                require(self.reserved > 0 && data["cap"] == self.reserved, &wrong)?;
            }
            "raw_response" => {
                let response = &data["response"];
                self.receipt =
                    Some((response["usage"].clone(), items(&response["choices"][0]["token_ids"]).len() as u64));
            }
            "generation_end" => {
                let (usage, ids) = self.receipt.take().ok_or("a generation ends without a response")?;
                require(
                    usage == data["usage"] && usage["completion_tokens"] == ids,
                    "its usage is not that of the response",
                )?;
                require(self.reserved > 0 && ids <= self.reserved, "it used more than its cap")?;
                self.used[reporting] += ids;
                self.reserved = 0;
            }
            "tool_admitted" => {
                let verifies = data["verification"] == true;
                let barred = self.is_spent("tool_calls") || (verifies && self.is_spent("verification_runs"));
                require(!barred && self.phase == "work", "a tool is admitted past its limit")?;
                self.tool_calls += 1;
                self.verification_runs += u64::from(verifies);
            }
            "tool_denied" => {
                let limit = data["response"]["resource"].as_str().unwrap_or_default();
                require(self.is_spent(limit), "a tool is denied although its limit has room")?;
            }
            "session_start" => {
                require(!self.is_spent("sessions"), "a session starts past the limit")?;
                self.sessions += 1;
            }
            "session_denied" => require(self.is_spent("sessions"), "a session is denied although the limit has room")?,
            "trial_end" => self.phase = "closed",
            _ => {}
        }
        let needs_counters = ["generation_start", "generation_end", "tool_admitted", "trial_end"].contains(&kind);
        if needs_counters || !data["counters"].is_null() { self.compare(&data["counters"]) } else { Ok(()) }
    }

    fn compare(&self, stated: &Value) -> Result<(), String> {
        let Limits { tokens, report_tokens, per_call_tokens, .. } = self.limits;
        let budget = json!({
            "total": tokens, "report_reserve": report_tokens, "per_call": per_call_tokens, "phase": self.phase,
            "used": self.used[0] + self.used[1], "work_used": self.used[0], "report_used": self.used[1],
            "reserved": self.reserved, "remaining_work": json::number(self.work_left() as f64 - self.reserved as f64),
        });
        let counts = self.counters().into_iter().take(3).map(|(name, count)| (name, count.into()));
        let mut kept =
            [("limits".to_owned(), json::to_value(&self.limits)), ("budget".into(), budget)].into_iter().chain(counts);
        match kept.find(|(name, value)| stated[name] != *value) {
            Some((name, value)) => {
                Err(format!("it states {} as its `{name}`, and the ledger gives {value}", stated[&name]))
            }
            None => Ok(()),
        }
    }

    pub fn counters(&self) -> IndexMap<String, u64> {
        let names = ["tool_calls", "verification_runs", "sessions", "unsettled_tokens"].map(String::from);
        names.into_iter().zip([self.tool_calls, self.verification_runs, self.sessions, self.reserved]).collect()
    }
}

fn require(holds: bool, otherwise: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.to_owned()) }
}
