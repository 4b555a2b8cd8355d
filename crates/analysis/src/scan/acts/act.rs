//! One thing that a call does.

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Act {
    /// Reads, lists or runs this path.
    Read(String),
    Write(Change),
    Delete(String),
    /// Downloads from this address, or searches the web for these words.
    Fetch(String),
    /// Looks below a folder for names or for text.
    Search {
        root: String,
        pattern: String,
    },
    /// Runs Git with these arguments.
    Git(Vec<String>),
    /// Runs this program's text without saving it.
    Execute(String),
}

/// A change to one file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    pub path: String,
    pub how: How,
    pub added: String,
    /// What an edit takes out. If only a script says that, it is the script.
    pub removed: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum How {
    /// The file is known to be new.
    Create,
    /// The whole file is written, and may have been there.
    Overwrite,
    Append,
    Edit,
}

impl Change {
    pub fn new(path: String, how: How, added: impl Into<String>) -> Self {
        Self { path, how, added: added.into(), removed: String::new() }
    }
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// `path` as seen from `folder`, without `.` and `..`. An empty folder is the unknown one that the agent began in.
pub fn resolve(folder: &str, path: &str) -> String {
    let is_rooted = path.starts_with(['/', '~', '$']) || folder.is_empty();
    let whole = if is_rooted { path.to_owned() } else { format!("{folder}/{path}") };
    let mut parts = Vec::new();
    for part in whole.split('/') {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            ".." if whole.starts_with('/') => {}
            part => parts.push(part),
        }
    }
    format!("{}{}", if whole.starts_with('/') { "/" } else { "" }, parts.join("/"))
}
