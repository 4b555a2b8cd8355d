//! A user's check in a Python file. A child process gets each episode as a line of JSON, and answers with one.

use std::{
    env,
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{self, ChildStdout, Command, Stdio},
};

use serde_json::Value;

use sealrun_analysis::scan::Episode;
use sealrun_core::{Error, Result, error::IoContext, json};

/// Names the interpreter, as it does for a study's functions.
const INTERPRETER: &str = "AUDIT_PYTHON";

pub struct Child {
    process: process::Child,
    answers: BufReader<ChildStdout>,
}

impl Child {
    pub fn start(file: &Path, function: &str) -> Result<Self> {
        let file = file.canonicalize().context("read", file)?;
        let interpreter = env::var_os(INTERPRETER).unwrap_or("python3".into());
        let mut command = Command::new(&interpreter);
        command.args(["-B", "-c", include_str!("serve_check.py")]).arg(&file).arg(function);
        let started = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut process = started
            .context("run", Path::new(&interpreter))
            .map_err(|it| it.hint(format!("set {INTERPRETER} to a Python")))?;
        let answers = BufReader::new(process.stdout.take().expect("it is piped"));
        let mut child = Self { process, answers };
        child.answer().map_err(|error| error.at(&file, None)).map(|_| child)
    }

    pub fn ask(&mut self, episode: &Episode) -> Result<Value> {
        let line = [json::to_vec(episode), b"\n".to_vec()].concat();
        // If the process has ended, the lack of an answer says so.
        let _ = self.process.stdin.as_mut().map(|requests| requests.write_all(&line));
        self.answer()
    }

    fn answer(&mut self) -> Result<Value> {
        let mut line = String::new();
        let answer = self.answers.read_line(&mut line).ok().and_then(|_| serde_json::from_str::<Value>(&line).ok());
        let mut answer =
            answer.ok_or_else(|| Error::new("Python has ended without an answer").hint("see what it printed above"))?;
        match answer["error"].as_str() {
            Some(error) => Err(Error::new(format!("the check fails: {}", error.trim_end())).hint("mend the function")),
            None => Ok(answer["value"].take()),
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // It ends when its standard input does.
        let _ = self.process.wait();
    }
}
