//! The `sh` blocks of a page of the manual, run by a shell in their order.

use std::{
    collections::VecDeque,
    fs,
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
};

use super::{Lab, PROJECT, Said, notary::Notary};

/// It fails its test if it is dropped with a command left.
pub struct Page<'a> {
    lab: &'a Lab,
    commands: VecDeque<String>,
}

/// All but those that run the tests.
pub fn commands(page: &str) -> VecDeque<String> {
    let text = fs::read_to_string(Path::new(PROJECT).join(page)).unwrap();
    let mut commands = VecDeque::<String>::new();
    let blocks = text.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    for line in blocks.flat_map(str::lines).filter(|line| !line.is_empty() && !line.starts_with("cargo test")) {
        match commands.back_mut().filter(|last| last.ends_with('\\') || last.matches('"').count() % 2 == 1) {
            Some(last) => *last += &format!("\n{line}"),
            None => commands.push_back(line.replace("cargo run --", "audit")),
        }
    }
    commands
}

impl Lab {
    pub fn page(&self, page: &str) -> Page<'_> {
        Page { lab: self, commands: commands(page) }
    }
}

impl Page<'_> {
    /// Fills in what a reader would, such as an address.
    pub fn with(mut self, from: &str, to: &str) -> Self {
        assert!(self.commands.iter().any(|command| command.contains(from)), "no command has {from}");
        self.commands.iter_mut().for_each(|command| *command = command.replace(from, to));
        self
    }

    /// Starts the next command, which is a notary's.
    pub fn serve(&mut self) -> Notary {
        let line = self.commands.pop_front().unwrap();
        Notary::of(&mut self.lab.command(line.strip_prefix("audit ").unwrap()))
    }

    /// Runs the next command. A viewer is stopped once it has printed its address.
    pub fn step(&mut self) -> Said {
        let line = self.commands.pop_front().unwrap();
        let own = self.lab.command("");
        let mut shell = Command::new("sh");
        println!("$ {line}");
        shell.envs(own.get_envs().map(|(name, value)| (name, value.unwrap()))).current_dir(self.lab.path(""));
        let folder = Path::new(own.get_program()).parent().unwrap();
        shell.env("PROGRAMS", folder).stdin(Stdio::null()).arg("-c");
        let serves = ["audit view", "audit label"].iter().any(|command| line.starts_with(command));
        if !serves || ["--out", "--to", "--from"].iter().any(|option| line.contains(option)) {
            return shell.arg(format!("PATH=$PROGRAMS:$PATH; {line}")).output().unwrap().into();
        }
        shell.arg(format!("exec \"$PROGRAMS\"/{line}")).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut viewer = shell.spawn().unwrap();
        let mut out = String::new();
        BufReader::new(viewer.stdout.take().unwrap()).read_line(&mut out).unwrap();
        viewer.kill().and_then(|()| viewer.wait()).unwrap();
        Said { code: i32::from(!out.starts_with("http://127.0.0.1:")), out, err: String::new() }
    }

    /// Runs the commands before the next that has this text. Each must succeed.
    pub fn up_to(&mut self, text: &str) -> &mut Self {
        while !self.commands[0].contains(text) {
            self.step().exits(0);
        }
        self
    }

    /// The same for all that are left.
    pub fn finish(&mut self) {
        while !self.commands.is_empty() {
            self.step().exits(0);
        }
    }
}

impl Drop for Page<'_> {
    fn drop(&mut self) {
        assert!(self.commands.is_empty() || std::thread::panicking(), "not run: {:?}", self.commands);
    }
}
