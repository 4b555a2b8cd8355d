//! The episode machine, and the parsers of what goes over the wire.

use std::sync::LazyLock;

use sealrun::{
    internals::wire::{self, Reading},
    plan::{Api, Cell},
};
use serde_json::{Value, json};

use crate::{first_line, moves::Game};

fn drive(cell: Cell, moves: impl Iterator<Item = Value>) {
    let mut game = Game::new(cell, Default::default());
    moves.for_each(|next| _ = game.play(&next));
}

/// A cell as a journal has it, and then a move on each line.
pub fn play(bytes: &[u8]) {
    let (cell, moves) = first_line(bytes);
    let moves = moves.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
    serde_json::from_slice(cell).into_iter().for_each(|cell| drive(cell, moves.clone()));
}

/// A status, an outside program's request on one line, and then a reply.
pub fn wire(api: Api, bytes: &[u8]) {
    static RECORDING: LazyLock<Cell> = LazyLock::new(|| {
        let run = concat!(env!("CARGO_MANIFEST_DIR"), "/../journals/v1/recording-fork");
        let run = sealrun::verify::verify(run, &Default::default()).unwrap().run().unwrap();
        run.plan().cells[0].clone()
    });
    let (status, _) = first_line(bytes);
    let (request, body) = first_line(first_line(bytes).1);
    let status = String::from_utf8_lossy(status).parse().unwrap_or(200);
    if let Reading::Reply(reply) = wire::read(api.into(), status, body) {
        assert!(
            status == 200
                && reply.usage.output_tokens <= 1 << 32
                && reply.usage.cached_tokens <= reply.usage.input_tokens
        );
    }
    let path = match api {
        Api::OpenaiChat => "/v1/chat/completions",
        Api::OpenaiResponses => "/v1/responses",
        _ => "/anthropic/v1/messages",
    };
    let [request, body] = [request, body].map(String::from_utf8_lossy);
    let moves = [json!({"path": path, "body": request}), json!({"call": 1, "status": status, "reply": body})];
    drive(RECORDING.clone(), moves.into_iter().chain([(); 3].map(|()| json!({}))));
}
