//! The child process that serves a study file's functions. It ends when its standard input does.

use std::{
    env,
    io::{BufRead, BufReader, Write},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::Arc,
    thread,
};

use super::link::Link;
use crate::process;

/// Names the interpreter. The `audit` of a wheel sets it to the one that it is installed for.
const INTERPRETER: &str = "AUDIT_PYTHON";
/// Serves, or answers the first request with what to install. The study's folder must not shadow the package's imports.
const START: &str = r#"import sys
if sys.path[0] == "":
    del sys.path[0]
try:
    from sealrun._child import main
except ImportError as error:
    import json
    cause = f"{sys.executable} can't import sealrun ({error}); install it there, or set AUDIT_PYTHON to a Python that has it"
    print(json.dumps({"id": json.loads(input())["id"], "end": "broken", "out": "", "err": cause}))
else:
    main()
"#;

/// Starts it in `dir`, with this process's variables and standard error.
pub fn start(dir: &Path, interpreter: Option<&Path>) -> Result<Link, String> {
    let named = interpreter.map(PathBuf::from).or(env::var_os(INTERPRETER).map(PathBuf::from));
    let name = named.unwrap_or("python3".into()).to_string_lossy().into_owned();
    let missing = || format!("there is no program `{name}`; set {INTERPRETER} to a Python that has sealrun");
    let mut command = Command::new(process::find(&name, Path::new(".")).ok_or_else(missing)?);
    // A group of its own keeps the terminal's Ctrl-C from it, so that the calls in flight can end.
    command.args(["-c", START]).current_dir(dir).stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
    let mut child = command.spawn().map_err(|error| format!("`{name}` can't be run: {error}"))?;
    let (mut stdin, stdout) = child.stdin.take().zip(child.stdout.take()).ok_or("it has no pipes")?;

    let (link, remote) = Link::pair();
    let writer = Arc::new(remote);
    let reader = writer.clone();
    thread::spawn(move || {
        while let Some(request) = writer.next_request() {
            if stdin.write_all((request + "\n").as_bytes()).is_err() {
                break;
            }
        }
    });
    thread::spawn(move || {
        BufReader::new(stdout).lines().map_while(Result::ok).for_each(|line| reader.answer(&line));
        reader.close();
        let _ = child.wait();
    });
    Ok(link)
}
