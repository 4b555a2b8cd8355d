//! A notary in a process of its own, and what its key's holder can sign.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::{Child, Command, Stdio},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use ed25519_dalek::{Signer, SigningKey};
use serde_json::Value;

use super::{Lab, conforms};

pub struct Notary {
    child: Child,
    pub url: String,
    pub fingerprint: String,
}

impl Notary {
    /// Waits until the command has printed where it listens.
    pub fn of(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let [url, _, fingerprint] =
            [(); 3].map(|()| lines.next().unwrap().unwrap().split_once(": ").unwrap().1.to_owned());
        Self { child, url, fingerprint }
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        self.child.wait().unwrap();
    }

    /// Kills it, and starts another at its address.
    pub fn restart(&mut self, lab: &Lab, upstream: &str) {
        self.kill();
        *self = lab.notary(upstream, self.url.rsplit('/').next().unwrap());
    }

    /// The status, the head and the body of the answer to one request.
    pub fn ask(&self, start: &str, headers: &[(&str, &str)], body: &str) -> (u16, String, String) {
        let mut stream = TcpStream::connect(self.url.rsplit('/').next().unwrap()).unwrap();
        let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let length = if headers.contains("content-length") {
            String::new()
        } else {
            format!("content-length: {}\r\n", body.len())
        };
        stream
            .write_all(
                format!("{start} HTTP/1.1\r\nhost: x\r\nconnection: close\r\n{headers}{length}\r\n{body}").as_bytes(),
            )
            .unwrap();
        let mut answer = String::new();
        // A notary that refuses a request unread may reset the connection after its answer.
        let _ = stream.read_to_string(&mut answer);
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        (head[9..12].parse().unwrap(), head.into(), body.into())
    }
}

impl Drop for Notary {
    fn drop(&mut self) {
        self.kill();
    }
}

impl Lab {
    /// Serves the folder `desk`.
    pub fn notary(&self, upstream: &str, listen: &str) -> Notary {
        let mut command = self.command(&format!("notary serve --dir desk --upstream {upstream} --listen {listen}"));
        Notary::of(command.stderr(Stdio::null()))
    }

    /// Starts a notary on a free port, and makes the lab one of its clients, with these flags of `notary token`.
    pub fn join_notary(&mut self, upstream: &str, flags: &str) -> Notary {
        self.become_client(flags);
        self.notary(upstream, "127.0.0.1:0")
    }

    pub fn become_client(&mut self, flags: &str) -> String {
        let token = self.audit(format!("notary token --dir desk {flags}").trim_end()).exits(0).out.trim().to_owned();
        self.env.push(("AUDIT_NOTARY_TOKEN".into(), token.clone()));
        token
    }

    /// The blob with the receipts of `run`, as a path from the lab.
    pub fn receipts_file(&self) -> String {
        format!("run/blobs/{}", self.each("notarized", "/receipts")[0].as_str().unwrap())
    }

    /// Those receipts, in the order of their numbers.
    pub fn receipts(&self) -> Vec<Value> {
        let mut receipts: Vec<_> = self.read(&self.receipts_file()).lines().map(|line| said("receipt", line)).collect();
        receipts.sort_by_key(|receipt| receipt["number"].as_u64());
        receipts
    }

    /// Gives `run` other receipts, and names them in its journal.
    pub fn put_receipts(&self, lines: &str) {
        let old = self.receipts_file();
        fs::remove_file(self.path(&old)).unwrap();
        let new = super::forge::sha256(lines);
        self.write(&format!("run/blobs/{new}"), lines).edit("run/run.jsonl", &old["run/blobs/".len()..], &new);
    }
}

/// What a signed line says.
pub fn said(kind: &str, line: &str) -> Value {
    let value = line.split_once(' ').unwrap().1.parse().unwrap();
    conforms(kind, &value);
    value
}

/// A signed line, written from the format's description.
pub fn sign(key: &SigningKey, kind: &str, value: &Value) -> String {
    let signature = key.sign(format!("sealrun {kind} v1\n{value}").as_bytes());
    format!("{} {value}\n", BASE64_STANDARD.encode(signature.to_bytes()))
}
