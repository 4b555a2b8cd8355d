//! A chat server on loopback that keeps nothing.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::Arc,
    thread,
};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sealrun::backend::{ChatReply, Response};

/// Answers each request's body with `reply`, and returns the address.
pub fn start(reply: impl Fn(&str) -> ChatReply + Send + Sync + 'static) -> String {
    start_raw(move |request| {
        let Response::Http { body, .. } = reply(request).finish(request.len() as u64 / 4, 8) else { unreachable!() };
        body.text().into_owned()
    })
}

/// The same, where `reply` gives the body itself.
pub fn start_raw(reply: impl Fn(&str) -> String + Send + Sync + 'static) -> String {
    let listener = listen();
    let reply = Arc::new(reply);
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let reply = reply.clone();
            thread::spawn(move || serve(&stream, &*reply));
        }
    });
    url
}

/// With room for a thousand connections that all come at once.
fn listen() -> TcpListener {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
    let _within = runtime.enter();
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let listener = socket.listen(4096).unwrap().into_std().unwrap();
    listener.set_nonblocking(false).unwrap();
    listener
}

/// The body of the next request or response, or none if the connection has ended.
pub fn read_message(reader: &mut impl BufRead) -> io::Result<Option<String>> {
    let mut head = String::new();
    let mut body = String::new();
    while !head.ends_with("\r\n\r\n") {
        if reader.read_line(&mut head)? == 0 {
            return Ok(None);
        }
    }
    let length = head.to_lowercase().lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    reader.take(length.unwrap_or(0)).read_to_string(&mut body).map(|_| Some(body))
}

fn serve(mut stream: &TcpStream, reply: &dyn Fn(&str) -> String) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    while let Some(request) = read_message(&mut reader)? {
        let body = reply(&request);
        let head =
            format!("HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n", body.len());
        stream.write_all((head + &body).as_bytes())?;
    }
    Ok(())
}
