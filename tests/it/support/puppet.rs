//! A recorded program whose requests the test itself makes.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::{Child, Stdio},
};

use serde_json::{Value, json};

use super::{Lab, Said, eventually};

pub const CHAT: &str = "/v1/chat/completions";
pub const KEYS: [&str; 2] = ["sk-openai-0123456789abcdef", "sk-ant-0123456789abcdef"];

pub struct Puppet {
    child: Child,
    pub env: HashMap<String, String>,
}

/// A request that has been sent.
pub struct Pending {
    reader: BufReader<TcpStream>,
    head: String,
}

#[derive(Debug, PartialEq)]
pub struct Got {
    pub status: u16,
    pub head: String,
    pub body: String,
    /// The body did not break off.
    pub whole: bool,
}

pub fn chat(text: &str) -> Value {
    json!({"model": "mock", "messages": [{"role": "user", "content": text}]})
}

pub fn with(mut body: Value, fields: Value) -> Value {
    fields.as_object().unwrap().iter().for_each(|(name, value)| body[name] = value.clone());
    body
}

impl Lab {
    /// Points both providers' variables at a server.
    pub fn upstream(url: &str) -> Self {
        let mut lab = Self::empty();
        let values = [url, url.trim_end_matches("/v1"), KEYS[0], KEYS[1]];
        let names = ["OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "OPENAI_API_KEY", "ANTHROPIC_API_KEY"];
        lab.env = names.into_iter().zip(values).map(|(name, value)| (name.into(), value.into())).collect();
        lab
    }

    /// Starts `audit WORDS -- PROGRAM`.
    pub fn puppet(&self, words: &str) -> Puppet {
        let _ = std::fs::remove_file(self.path("env"));
        let mut command = self.command(words);
        command.args(["--", "sh", "-c", "env >env.part; mv env.part env; read -r code said; echo $said; exit $code"]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        eventually(|| self.path("env").exists() || child.try_wait().unwrap().is_some());
        assert!(self.path("env").exists(), "{:?}", child.wait_with_output());
        let env = self.read("env");
        let env = env.lines().filter_map(|line| line.split_once('=')).map(|(name, value)| (name.into(), value.into()));
        Puppet { child, env: env.collect() }
    }
}

impl Puppet {
    /// `line` is the method and the target.
    pub fn send(&self, line: &str, header: &str, body: &str) -> Pending {
        let mut stream = TcpStream::connect(self.env["OPENAI_BASE_URL"].split('/').nth(2).unwrap()).unwrap();
        let head = format!("{line} HTTP/1.1\r\nhost: x\r\nconnection: close\r\ncontent-length: {}\r\n", body.len());
        stream.write_all(format!("{head}{header}\r\n\r\n{body}").as_bytes()).unwrap();
        Pending { reader: BufReader::new(stream), head: String::new() }
    }

    pub fn bearer(&self) -> String {
        format!("authorization: Bearer {}", self.env["OPENAI_API_KEY"])
    }

    pub fn begin(&self, path: &str, body: impl ToString) -> Pending {
        self.send(&format!("POST {path}"), &self.bearer(), &body.to_string())
    }

    pub fn post(&self, path: &str, body: impl ToString) -> Got {
        self.begin(path, body).finish()
    }

    /// The text of the reply.
    #[track_caller]
    pub fn ask(&self, body: impl ToString) -> String {
        let got = self.post(CHAT, body);
        assert_eq!(got.status, 200, "{}", got.body);
        got.body.parse::<Value>().unwrap()["choices"][0]["message"]["content"].as_str().unwrap_or_default().into()
    }

    /// Has the program print `said` and exit.
    pub fn end_with(mut self, code: u8, said: &str) -> Said {
        writeln!(self.child.stdin.take().unwrap(), "{code} {said}").unwrap();
        self.child.wait_with_output().unwrap().into()
    }

    pub fn end(self) -> Said {
        self.end_with(0, "bye")
    }

    /// Kills `audit`.
    pub fn crash(mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

impl Pending {
    fn read_head(&mut self) {
        while !self.head.ends_with("\r\n\r\n") {
            assert!(self.reader.read_line(&mut self.head).unwrap() > 0, "no answer: {}", self.head);
        }
    }

    /// The next piece of a stream: empty at its end, and none if it broke off.
    pub fn piece(&mut self) -> Option<String> {
        self.read_head();
        let mut size = String::new();
        self.reader.read_line(&mut size).ok()?;
        let mut piece = vec![0; usize::from_str_radix(size.trim(), 16).ok()? + 2];
        self.reader.read_exact(&mut piece).ok()?;
        Some(String::from_utf8(piece[..piece.len() - 2].to_vec()).unwrap())
    }

    pub fn finish(mut self) -> Got {
        self.read_head();
        let mut body = String::new();
        let whole = !self.head.contains("chunked") && self.reader.read_to_string(&mut body).is_ok()
            || loop {
                match self.piece() {
                    Some(piece) if !piece.is_empty() => body += &piece,
                    last => break last.is_some(),
                }
            };
        Got { status: self.head[9..12].parse().unwrap(), head: self.head, body, whole }
    }
}
