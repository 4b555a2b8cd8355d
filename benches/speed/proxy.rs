//! What the recorder adds to a call, and what many open streams take.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    path::Path,
    process::Stdio,
    sync::Barrier,
    thread,
    time::Instant,
};

use sealrun::backend::ChatReply;
use serde_json::json;

use crate::{
    mock,
    support::{self, Figure, audit, figure, median},
};

/// A kept connection to a chat server.
pub struct Client {
    reader: BufReader<TcpStream>,
    /// The request line, and the headers that every request has.
    head: String,
}

impl Client {
    pub fn new(url: &str, key: &str) -> Self {
        Self::with_head(url, format!("POST /v1/chat/completions HTTP/1.1\r\nauthorization: Bearer {key}"))
    }

    pub fn with_head(url: &str, head: String) -> Self {
        Self { reader: BufReader::new(TcpStream::connect(url.split('/').nth(2).unwrap()).unwrap()), head }
    }

    pub fn send(&mut self, body: &str, connection: &str) {
        let length = body.len();
        let request =
            format!("{}\r\nhost: x\r\nconnection: {connection}\r\ncontent-length: {length}\r\n\r\n{body}", self.head);
        self.reader.get_mut().write_all(request.as_bytes()).unwrap();
    }

    pub fn read_answer(&mut self) -> String {
        mock::read_message(&mut self.reader).unwrap().unwrap()
    }

    /// The milliseconds until the whole answer is there.
    fn call(&mut self, body: &str) -> f64 {
        let began = Instant::now();
        self.send(body, "keep-alive");
        assert!(self.read_answer().contains("usage"));
        began.elapsed().as_secs_f64() * 1e3
    }
}

/// Records a program that only waits, while `work` uses its address and its key. Gives the recorder's peak memory too.
fn recording<T>(dir: &Path, upstream: &str, work: impl FnOnce(&str, &str) -> T) -> (T, f64) {
    let mut command = support::command(dir, "record --out run --tokens 100000000 -- sh -c");
    command.arg("echo $OPENAI_BASE_URL $OPENAI_API_KEY; cat").stdin(Stdio::piped()).stdout(Stdio::piped());
    command.envs([("OPENAI_BASE_URL", upstream), ("ANTHROPIC_BASE_URL", upstream)]).stderr(Stdio::null());
    let mut child = command.spawn().unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    let (url, key) = line.trim().split_once(' ').unwrap();
    let done = work(url, key);
    assert!(child.wait().unwrap().success());
    let peak = support::peak(dir);
    audit(dir, "verify run");
    (done, peak)
}

/// Turn `turn` of conversation `n`, which grows by 1 KiB a turn.
fn request(n: usize, turn: usize, stream: bool) -> String {
    let message = |at| json!({"role": "user", "content": format!("{n:07} {at:07} ").repeat(64)});
    let messages: Vec<_> = (0..=turn).map(message).collect();
    json!({"model": "mock", "messages": messages, "max_tokens": 1000, "stream": stream}).to_string()
}

pub fn delay() -> Vec<Figure> {
    let url = mock::start(|_| ChatReply::text("42"));
    let dir = support::folder();
    recording(dir.path(), &url, |proxy, key| added_time(dir.path(), &url, Client::new(proxy, key), 1.0)).0
}

/// A direct call, one `through` a gateway and a bare sync take turns, so that all three meet the same machine.
pub fn added_time(dir: &Path, url: &str, mut through: Client, most_ms: f64) -> Vec<Figure> {
    let mut file = fs::File::create(dir.join("syncs")).unwrap();
    let mut direct = Client::new(url, "none");
    let round = |n: usize| {
        let body = request(n / 20, n % 20, false);
        let began = Instant::now();
        file.write_all(&[b'x'; 2048]).and_then(|()| file.sync_data()).unwrap();
        [began.elapsed().as_secs_f64() * 1e3, direct.call(&body), through.call(&body)]
    };
    let rounds: Vec<_> = (0..2000).map(round).collect();
    let [sync, direct, through] = [0, 1, 2].map(|side| median(rounds.iter().map(|round| round[side]).collect()));
    vec![
        figure("ms a call, direct", direct, None),
        figure("ms a call, through it", through, None),
        figure("ms a sync", sync, None),
        figure("  added beyond one sync", through - direct - sync, most_ms),
    ]
}

pub fn streams() -> Vec<Figure> {
    let (listener, url) = listen();
    let dir = support::folder();
    let ((), peak) = recording(dir.path(), &url, |proxy, key| open_streams(&listener, 256, || Client::new(proxy, key)));
    vec![figure("peak MiB with 256 streams open", peak, 128.0)]
}

/// A socket for [`open_streams`], and its address as a provider's.
pub fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    (listener, url)
}

/// The server ends no stream until every client has read all the text of its own.
pub fn open_streams(listener: &TcpListener, count: usize, connect: impl Fn() -> Client) {
    const EVENTS: usize = 1000;
    let all_read = Barrier::new(2 * count);
    let event = |delta, finish, usage| {
        let choices = json!([{"index": 0, "delta": delta, "finish_reason": finish}]);
        let chunk = json!({"id": "c".repeat(38), "object": "chat.completion.chunk", "model": "mock", "choices": choices, "usage": usage});
        format!("data: {chunk}\n\n")
    };
    let text = event(json!({"content": "word "}), json!(null), json!(null));
    let end = event(json!({}), json!("stop"), json!({"prompt_tokens": 4000, "completion_tokens": EVENTS}));
    let serve = |mut stream: TcpStream| {
        mock::read_message(&mut BufReader::new(&stream)).unwrap();
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n").unwrap();
        (0..EVENTS).for_each(|_| stream.write_all(text.as_bytes()).unwrap());
        all_read.wait();
        stream.write_all(format!("{end}data: [DONE]\n\n").as_bytes()).unwrap();
    };
    let read = |mut client: Client, n| {
        client.send(&request(n, 15, true), "close");
        let events = (&mut client.reader).lines().map(Result::unwrap).filter(|line| line.contains("word"));
        assert_eq!(events.take(EVENTS).count(), EVENTS);
        all_read.wait();
        let mut rest = String::new();
        client.reader.read_to_string(&mut rest).unwrap();
        assert!(rest.contains("[DONE]"));
    };
    thread::scope(|scope| {
        for n in 0..count {
            let client = connect();
            scope.spawn(|| serve(listener.accept().unwrap().0));
            scope.spawn(move || read(client, n));
        }
    });
}
