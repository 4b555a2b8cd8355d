//! A model server on loopback that misbehaves on cue.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use serde_json::{Value, json};

pub struct Mock {
    pub url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

#[derive(Clone)]
pub struct Seen {
    /// Counted from 0, without the preflight's.
    pub n: usize,
    /// The request line and the headers.
    pub head: String,
    pub body: String,
    pub json: Value,
}

pub enum Act {
    /// The status, further header lines, and the body.
    Send(u16, String, String),
    /// Says nothing until the client leaves.
    Hang,
    /// Closes the connection without a word.
    Drop,
    /// Sends each event as soon as there is one, and ends the stream whole only after `[DONE]`.
    Stream(Box<dyn Iterator<Item = String>>),
}

impl Act {
    pub fn ok(body: impl ToString) -> Self {
        Self::Send(200, String::new(), body.to_string())
    }

    /// An error that asks for no wait.
    pub fn error(status: u16, message: &str) -> Self {
        Self::Send(status, "retry-after: 0\r\n".into(), json!({"error": {"message": message}}).to_string())
    }
}

pub fn completion(message: Value, tokens: u64) -> Value {
    json!({
        "model": "mock",
        "choices": [{"message": message, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 20, "completion_tokens": tokens},
    })
}

pub fn answer(text: &str) -> Act {
    Act::ok(completion(json!({"content": text}), 5))
}

/// A reply with more tokens than its cap, which fails its attempt.
pub fn past_the_cap() -> Act {
    Act::ok(completion(json!({"content": "42"}), 99_999))
}

pub fn call(name: &str, arguments: Value) -> Act {
    let call = json!({"id": "c", "function": {"name": name, "arguments": arguments.to_string()}});
    Act::ok(completion(json!({"content": null, "tool_calls": [call]}), 7))
}

impl Seen {
    fn is_preflight(&self) -> bool {
        self.body.is_empty() || self.body.contains("This is a test of the connection")
    }

    pub fn path(&self) -> &str {
        self.head.split(' ').nth(1).unwrap()
    }

    /// How many replies the conversation holds.
    pub fn turn(&self) -> usize {
        self.json["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "assistant").count()
    }
}

type Handler = dyn Fn(&Seen) -> Act + Send + Sync;

impl Mock {
    /// A chat server that passes the preflight by itself. `handler` gets the episodes' requests.
    pub fn start(handler: impl Fn(&Seen) -> Act + Send + Sync + 'static) -> Self {
        Self::with_preflight(|seen| if seen.body.is_empty() { Act::error(404, "") } else { answer("OK") }, handler)
    }

    /// `preflight` gets the probes, and every request without a body.
    pub fn with_preflight(
        preflight: impl Fn(&Seen) -> Act + Send + Sync + 'static,
        handler: impl Fn(&Seen) -> Act + Send + Sync + 'static,
    ) -> Self {
        let handler = move |seen: &Seen| if seen.is_preflight() { preflight(seen) } else { handler(seen) };
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { url: format!("http://{}/v1", listener.local_addr().unwrap()), seen: Arc::default() };
        let seen = mock.seen.clone();
        let handler = Arc::new(handler);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let seen = seen.clone();
                let handler = handler.clone();
                thread::spawn(move || serve(stream, &seen, &*handler));
            }
        });
        mock
    }

    pub fn count(&self) -> usize {
        self.seen.lock().unwrap().len()
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }
}

/// An address where nothing listens, for as long as the socket is kept.
pub fn closed_port() -> (tokio::net::TcpSocket, String) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}/v1", socket.local_addr().unwrap());
    (socket, url)
}

fn serve(stream: TcpStream, all: &Mutex<Vec<Seen>>, handler: &Handler) -> io::Result<()> {
    let mut reader = BufReader::new(&stream);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if reader.read_line(&mut head)? == 0 {
            return Ok(());
        }
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    let json = serde_json::from_slice(&body).unwrap_or_default();
    let body = String::from_utf8(body).unwrap();
    let seen = {
        let mut all = all.lock().unwrap();
        let seen = Seen { n: all.len(), head, body, json };
        all.extend((!seen.is_preflight()).then(|| seen.clone()));
        seen
    };
    match handler(&seen) {
        Act::Send(status, headers, body) => (&stream).write_all(
            format!(
                "HTTP/1.1 {status} X\r\nconnection: close\r\n{headers}content-length: {}\r\n\r\n{body}",
                body.len()
            )
            .as_bytes(),
        ),
        Act::Hang => reader.read(&mut [0]).map(drop),
        Act::Drop => Ok(()),
        Act::Stream(events) => {
            let head = "connection: close\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked";
            write!(&stream, "HTTP/1.1 200 OK\r\n{head}\r\n\r\n")?;
            events.into_iter().try_for_each(|event| {
                let end = if event == "[DONE]" { "0\r\n\r\n" } else { "" };
                (&stream).write_all(format!("{:x}\r\ndata: {event}\n\n\r\n{end}", event.len() + 8).as_bytes())
            })
        }
    }
}
