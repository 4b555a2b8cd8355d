//! Finding the processes that a program has started, to stop them with it.
//!
//! The program shares the terminal's process group with `audit`, so that group can't be killed. Linux's `/proc` tells
//! whose child each process is. One whose parent has ended is still known by what it has inherited: the proxy's token in
//! its environment, or else a random number as its limit on file locks. Linux doesn't enforce that limit, and it outlasts
//! a clean environment.

use std::{
    collections::HashSet,
    fs,
    hash::{BuildHasher, RandomState},
};

use rustix::process::{Pid, Signal};

/// A process. Its time of start tells it from a later one that gets the same id.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Member {
    pid: i32,
    started: u64,
}

/// A program and all that descends from it.
pub struct Offspring<'a> {
    /// A text that is in the program's environment, and in no stranger's.
    token: &'a str,
    /// The program's limit on file locks.
    tag: u64,
    members: HashSet<Member>,
}

impl<'a> Offspring<'a> {
    /// `program` has just been started.
    pub fn of(program: Option<Pid>, token: &'a str) -> Self {
        let tag = RandomState::new().hash_one(token) >> 1;
        program.into_iter().for_each(|pid| put_tag(pid, tag));
        let program = program.and_then(|pid| living(pid.as_raw_nonzero().get()));
        Self { token, tag, members: program.map(|(member, _)| member).into_iter().collect() }
    }

    /// Whether any of them is still running.
    pub fn any_left(&mut self) -> bool {
        self.look();
        !self.members.is_empty()
    }

    /// Sends a signal to each that is running, but for the process `except`.
    pub fn signal(&mut self, signal: Signal, except: Option<Pid>) {
        self.look();
        for pid in self.members.iter().filter_map(|member| Pid::from_raw(member.pid)) {
            if Some(pid) != except {
                // It fails only if the process has just ended, or has become another user's.
                let _ = rustix::process::kill_process(pid, signal);
            }
        }
    }

    /// Forgets the members that have ended, and adds the new ones.
    fn look(&mut self) {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let all: Vec<_> = entries.filter_map(|entry| living(entry.file_name().to_str()?.parse().ok()?)).collect();
        let is_known =
            |member: &Member| self.members.contains(member) || self.has_tag(member.pid) || self.has_token(member.pid);
        let mut members: HashSet<_> = all.iter().map(|&(member, _)| member).filter(is_known).collect();
        loop {
            let parents: HashSet<_> = members.iter().map(|member| member.pid).collect();
            members.extend(all.iter().filter(|(_, parent)| parents.contains(parent)).map(|&(child, _)| child));
            if members.len() == parents.len() {
                break;
            }
        }
        self.members = members;
    }

    fn has_tag(&self, pid: i32) -> bool {
        fs::read_to_string(format!("/proc/{pid}/limits"))
            .is_ok_and(|limits| limits.contains(&format!(" {} ", self.tag)))
    }

    fn has_token(&self, pid: i32) -> bool {
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        memchr::memmem::find(&environment, self.token.as_bytes()).is_some()
    }
}

#[cfg(target_os = "linux")]
fn put_tag(pid: Pid, tag: u64) {
    use rustix::process::{Resource, Rlimit, getrlimit, prlimit};
    // Where the limit can't be set, the token still tells most of the offspring.
    let _ = prlimit(Some(pid), Resource::Locks, Rlimit { current: Some(tag), ..getrlimit(Resource::Locks) });
}

#[cfg(not(target_os = "linux"))]
fn put_tag(_: Pid, _: u64) {}

/// The process with this id and its parent's id, unless it has ended.
fn living(pid: i32) -> Option<(Member, i32)> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // The fields are those of proc_pid_stat(5), from the third on. The second is a name, which may hold anything.
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let state = *fields.first()?;
    let parent = fields.get(1)?;
    let started = fields.get(19)?;
    (state != "Z").then_some((Member { pid, started: started.parse().ok()? }, parent.parse().ok()?))
}
