//! A model whose replies come from a Python function.

use std::time::Duration;

use serde_json::Value;

use super::{Backend, Request, Response};
use crate::{
    awake,
    python::{Arguments, Calls},
};
use sealrun_core::plan::Program;

pub struct Function {
    pub calls: Calls,
    pub program: Program,
    pub timeout: Duration,
}

#[async_trait::async_trait]
impl Backend for Function {
    async fn generate(&self, request: Request<'_>) -> Response {
        let arguments = Arguments { input: &request.body(), env: Vec::new(), workspace: None, task: Value::Null };
        let answer = awake::timeout(self.timeout, self.calls.call(&self.program, arguments)).await;
        let answer = answer.unwrap_or_else(|| Err(format!("no answer within {} seconds", self.timeout.as_secs_f64())));
        match answer.and_then(|answer| answer.into_output()) {
            Ok(body) => Response::http(200, body),
            // The function may have paid for a reply before it failed.
            Err(error) => Response::Lost { error },
        }
    }
}
