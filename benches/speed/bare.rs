//! The least that could be done: an MCP server, a loop that runs the workload, and one that reads its journals.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Write},
    net::TcpStream,
    path::Path,
    process::{Command, Stdio},
    sync::Mutex,
    thread,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    mock::read_message,
    workload::{AT_ONCE, TURNS, input},
};

pub const SERVER: &str = "serve-lookups";

/// Does what `words` ask, if they name a bare loop.
pub fn act(words: &[String]) -> Option<()> {
    match words {
        [name, url, episodes] if name == "bare-run" => run(url, episodes.parse().unwrap()),
        [name, paths @ ..] if name == "bare-read" => paths.iter().for_each(|path| read(Path::new(path))),
        _ => return None,
    }
    Some(())
}

/// A record is 1,024 hex digits that no other has, so no log can store it in less than 512 bytes.
pub fn serve_lookups() {
    for line in io::stdin().lines() {
        let request: Value = line.unwrap().parse().unwrap();
        let id = &request["id"];
        let given = &request["params"];
        let result = match request["method"].as_str().unwrap_or_default() {
            _ if id.is_null() => continue,
            "initialize" => json!({
                "protocolVersion": given["protocolVersion"],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "records", "version": "1"},
            }),
            "tools/list" => {
                let key = json!({"type": "string", "description": "Record key."});
                let schema = json!({"type": "object", "properties": {"key": key}, "required": ["key"]});
                json!({"tools": [{"name": "lookup", "description": "Look up a record.", "inputSchema": schema}]})
            }
            "tools/call" => {
                let key = given["arguments"]["key"].as_str().unwrap();
                let record =
                    hex::encode((0..16).flat_map(|n| Sha256::digest(format!("{key}:{n}"))).collect::<Vec<_>>());
                json!({"content": [{"type": "text", "text": record}]})
            }
            _ => {
                println!("{}", json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32601, "message": "unknown"}}));
                continue;
            }
        };
        io::stdout()
            .write_all(format!("{}\n", json!({"jsonrpc": "2.0", "id": id, "result": result})).as_bytes())
            .unwrap();
    }
}

/// Only the HTTP calls, the tool calls, and a signed sync before each.
fn run(url: &str, episodes: usize) {
    let mut server = Command::new(std::env::current_exe().unwrap());
    let mut server = server.arg(SERVER).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let pipes = Mutex::new((server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()).lines()));
    let look_up = |arguments: &str| {
        let (to, from) = &mut *pipes.lock().unwrap();
        let call = format!("{{\"id\":1,\"method\":\"tools/call\",\"params\":{{\"arguments\":{arguments}}}}}\n");
        to.write_all(call.as_bytes()).unwrap();
        from.next().unwrap().unwrap().parse::<Value>().unwrap()["result"]["content"][0]["text"].take()
    };
    let dir = tempfile::tempdir_in(".").unwrap().keep();
    let work = |first: usize| {
        let key = SigningKey::from_bytes(&[1; 32]);
        let mut stream = TcpStream::connect(url.split('/').nth(2).unwrap()).unwrap();
        let mut replies = BufReader::new(stream.try_clone().unwrap());
        for id in (first..=episodes).step_by(AT_ONCE) {
            let mut file = File::create(dir.join(id.to_string())).unwrap();
            let mut journal = |text: &str| {
                file.write_all(&[text.as_bytes(), &key.sign(&Sha256::digest(text)).to_bytes()].concat()).unwrap();
                file.sync_data().unwrap();
            };
            let mut body = r#"{"messages":["#.to_owned();
            let mut new = json!({"role": "user", "content": input(id, TURNS)}).to_string();
            loop {
                journal(&new);
                body += &new;
                let head = format!("POST /v1/chat/completions HTTP/1.1\r\ncontent-length: {}\r\n\r\n", body.len() + 2);
                stream.write_all(format!("{head}{body}]}}").as_bytes()).unwrap();
                let reply = read_message(&mut replies).unwrap().unwrap();
                journal(&reply);
                let message = reply.parse::<Value>().unwrap()["choices"][0]["message"].take();
                let Some(arguments) = message["tool_calls"][0]["function"]["arguments"].as_str() else { break };
                new = format!(",{message},{}", json!({"role": "tool", "content": look_up(arguments)}));
            }
        }
    };
    thread::scope(|scope| (1..=AT_ONCE).for_each(|first| drop(scope.spawn(move || work(first)))));
    drop(pipes);
    server.wait().unwrap();
}

/// Hashes and parses each line of each file, and checks the last seal of each journal.
fn read(path: &Path) {
    if let Ok(entries) = fs::read_dir(path) {
        return entries.for_each(|entry| read(&entry.unwrap().path()));
    }
    let bytes = fs::read(path).unwrap();
    let mut lines = memchr::memchr_iter(b'\n', &bytes).scan(0, |start, end| {
        let line = &bytes[std::mem::replace(start, end + 1)..end];
        Some((Sha256::digest(line), serde_json::from_slice::<Value>(line).unwrap_or_default()))
    });
    let (Some((identity, first)), Some((_, seal))) = (lines.next(), lines.map(std::hint::black_box).last()) else {
        return;
    };
    let Some(signature) = seal["data"]["sig"].as_str() else { return };
    let [prev, at, key] = [&seal["prev"], &seal["at"], &first["data"]["key"]].map(|it| it.as_str().unwrap());
    let message = format!("sealrun seal v1\n{}\n{}\n{prev}\n{at}\n", hex::encode(identity), seal["seq"]);
    let signature = Signature::from_slice(&BASE64_STANDARD.decode(signature).unwrap()).unwrap();
    VerifyingKey::try_from(&hex::decode(key).unwrap()[..])
        .unwrap()
        .verify_strict(message.as_bytes(), &signature)
        .unwrap();
}
