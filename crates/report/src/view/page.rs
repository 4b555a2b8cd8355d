//! The viewer's assets as one HTML file.

use base64::{Engine, prelude::BASE64_STANDARD};
use sealrun_core::journal::Digest;

const STYLE: &str = include_str!("assets/style.css");
const BODY: &str = include_str!("assets/body.html");
const DOM: &str = include_str!("assets/dom.js");
const PLACE: &str = include_str!("assets/place.js");
const PHRASE: &str = include_str!("assets/phrase.js");
const STEPS: &str = include_str!("assets/steps.js");
/// Each after those that it imports from.
const MODULES: [&str; 13] = [
    DOM,
    PLACE,
    PHRASE,
    include_str!("assets/data.js"),
    include_str!("assets/verdict.js"),
    include_str!("assets/header.js"),
    include_str!("assets/filter.js"),
    include_str!("assets/grid.js"),
    STEPS,
    include_str!("assets/transcript.js"),
    include_str!("assets/align.js"),
    include_str!("assets/block.js"),
    include_str!("assets/analysis.js"),
];
/// It starts the viewer, and so comes last.
const MAIN: &str = include_str!("assets/main.js");

/// What one kind of page has beyond the viewer itself.
#[derive(Default)]
pub struct Additions<'a> {
    pub title: &'a str,
    /// Directives of the content security policy. They must say whom the page may ask.
    pub policy: &'a str,
    pub runs_wasm: bool,
    pub style: &'a str,
    /// Markup that stands above the viewer's.
    pub body: &'a str,
    /// A module that runs before the viewer starts.
    pub module: &'a str,
}

/// The modules as one. They share no top-level name, and each import is on one line.
fn script<'a>(modules: impl IntoIterator<Item = &'a str>) -> String {
    let lines = modules.into_iter().flat_map(str::lines).filter(|line| !line.starts_with("import "));
    lines.flat_map(|line| [line.strip_prefix("export ").unwrap_or(line), "\n"]).collect()
}

/// What comes before a page's data, and what comes after.
pub fn frame(additions: &Additions) -> (String, String) {
    let body = [additions.body, BODY].concat();
    assemble(&Additions { body: &body, ..*additions }, script(MODULES.into_iter().chain([additions.module, MAIN])))
}

fn assemble(&Additions { title, policy, runs_wasm, style, body, .. }: &Additions, script: String) -> (String, String) {
    let style = [STYLE, style].concat();
    let hash = |text: &str| BASE64_STANDARD.encode(Digest::of(text.as_bytes()).as_bytes());
    let policy = format!(
        "default-src 'none'; script-src 'sha256-{}'{}; style-src 'sha256-{}'; img-src data:; {policy}; \
         base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'",
        hash(&script),
        if runs_wasm { " 'wasm-unsafe-eval'" } else { "" },
        hash(&style)
    );
    let head = format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{policy}\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{title}</title>\n<link rel=\"icon\" href=\"data:,\">\n<style>{style}</style>\n{body}"
    );
    (head, format!("<script type=\"module\">{script}</script>\n</html>\n"))
}

/// The frame of a page that carries its data along.
pub fn saved() -> (String, String) {
    frame(&Additions { title: "audit view", policy: "connect-src 'none'", ..Additions::default() })
}

/// The page on which raters label cells. It has the viewer's look and its cards, and none of its screens.
pub fn for_raters() -> String {
    let page = Additions {
        title: "audit label",
        policy: "connect-src 'self'",
        style: include_str!("assets/label.css"),
        body: include_str!("assets/label.html"),
        ..Additions::default()
    };
    let (head, tail) = assemble(&page, script([DOM, PLACE, PHRASE, STEPS, include_str!("assets/label.js")]));
    head + &tail
}

/// The page that asks its server for its data.
pub fn served() -> String {
    let (head, tail) = frame(&Additions { title: "audit view", policy: "connect-src 'self'", ..Additions::default() });
    head + &tail
}
