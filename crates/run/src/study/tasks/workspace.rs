//! A task's workspace and hidden files: `[workspace]` rendered for it, and its own fields over that.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs,
    os::unix::fs::PermissionsExt,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use indexmap::IndexMap;

use super::row::Row;
use crate::study::{document::Key, file::WorkspaceFile, limits::milliseconds, sandbox::Images};
use sealrun_core::{
    Result,
    error::IoContext,
    journal::Digest,
    plan::{Content, Files, Hidden, Repo, Sandbox, SandboxKind, Workspace},
};
use sealrun_store::input;

/// The fields of a task that belong to its workspace.
pub const FIELDS: [&str; 10] = [
    "files",
    "setup",
    "teardown",
    "repo",
    "commit",
    "image",
    "hidden_files",
    "solution_files",
    "solution_script",
    "solution_answer",
];
/// The most bytes in one task's files. A larger project comes as a repository.
const MAX_FILES_BYTES: u64 = 64 << 20;
const IGNORED: [&str; 3] = [".git", "__pycache__", ".pytest_cache"];

pub struct Workspaces<'a> {
    pub key: Key<'a>,
    pub file: &'a WorkspaceFile,
    pub sandbox: Option<&'a Sandbox>,
    /// Whether the set-up has the network, if the study says so.
    pub setup_network: Option<bool>,
    pub images: &'a mut Images,
    /// The fields that have no special meaning.
    pub plain: &'a [&'a str],
    /// Real paths that the agent must not get: the study, its tasks, and hidden folders.
    pub secrets: BTreeSet<PathBuf>,
    pub files: HashMap<Digest, Arc<Files>>,
}

impl Workspaces<'_> {
    pub fn resolve(&mut self, row: &Row) -> Result<(Workspace, Hidden)> {
        let file = self.file;
        let hidden = Hidden {
            files: self.gather(row, "hidden_", &file.hidden_copy, &file.hidden_files)?,
            solution_files: self.gather(row, "solution_", &file.solution_copy, &file.solution_files)?,
            solution_script: self.script(row, "solution_script", &file.solution_script)?,
            solution_answer: self.either(row, "solution_answer", &file.solution_answer)?,
            ..Hidden::default()
        };
        let files = Arc::new(self.gather(row, "", &file.copy, &file.files)?);
        let image = self.either(row, "image", &file.image)?;
        let contained = self.sandbox.filter(|sandbox| sandbox.kind == SandboxKind::Container);
        let hint = "use type = \"container\", or give `ignore = [\"image\"]` under [tasks]";
        row.key.require(
            image.is_none() || contained.is_some(),
            "has an image, and the sandbox is no container",
            hint,
        )?;
        let has_image = image.is_some() || contained.is_none_or(|sandbox| sandbox.image.is_some());
        row.key.require(has_image, "has no image", "give `image` under [sandbox], or each task its own")?;
        let setup = self.script(row, "setup", &file.setup)?;
        let workspace = Workspace {
            repo: self.repo(row)?,
            files: files.hash(),
            offline_setup: !setup.is_empty() && !self.setup_has_network(row)?,
            setup,
            teardown: self.script(row, "teardown", &file.teardown)?,
            timeout_ms: milliseconds(&self.key.at("timeout"), file.timeout.unwrap_or(600.0))?,
            ignore: file.ignore.clone().unwrap_or_else(|| IGNORED.map(String::from).into()),
            image: image.map(|name| self.images.pin(&row.key.at("image"), &name)).transpose()?,
        };
        self.files.entry(workspace.files).or_insert(files);
        Ok((workspace, hidden))
    }

    /// Bubblewrap's network is the host's, with all that listens on loopback. A script from the tasks' file is often a
    /// stranger's, and gets that only if the study says so. A line of the study's script that begins with a field is such a script too.
    fn setup_has_network(&self, row: &Row) -> Result<bool> {
        let keeps_host_apart = self.sandbox.is_some_and(|it| it.kind == SandboxKind::Bubblewrap && !it.network);
        let mut lines = self.file.setup.iter().flat_map(|template| template.lines()).map(str::trim);
        let is_tasks_own = lines.any(|line| line.starts_with("{{"))
            || self.own::<String>(row, "setup")?.is_some_and(|script| !script.trim().is_empty());
        Ok(self.setup_network.unwrap_or(!(keeps_host_apart && is_tasks_own)))
    }

    fn own<T: serde::de::DeserializeOwned>(&self, row: &Row, name: &str) -> Result<Option<T>> {
        if self.plain.contains(&name) { Ok(None) } else { row.special(name, name.ends_with("files")) }
    }

    fn render(&self, row: &Row, name: &str, template: &str) -> Result<String> {
        let hidden = name.starts_with("hidden_") || name.starts_with("solution_");
        if hidden {
            row.render_hidden(&self.key.at(name), template)
        } else {
            row.render(&self.key.at(name), template, &Default::default())
        }
    }

    /// The study's template, or else the task's own field.
    fn either(&self, row: &Row, name: &str, template: &Option<String>) -> Result<Option<String>> {
        template.as_ref().map_or_else(|| self.own(row, name), |template| self.render(row, name, template).map(Some))
    }

    /// The study's script, and then the task's.
    fn script(&self, row: &Row, name: &str, template: &Option<String>) -> Result<String> {
        let shared = template.as_ref().map(|template| self.render(row, name, template)).transpose()?;
        Ok(shared.into_iter().chain(self.own::<String>(row, name)?).collect::<Vec<_>>().join("\n"))
    }

    fn repo(&self, row: &Row) -> Result<Option<Repo>> {
        let Some(url) = self.either(row, "repo", &self.file.repo)? else { return Ok(None) };
        let commit = self.either(row, "commit", &self.file.commit)?.unwrap_or_default().to_lowercase();
        let whole = commit.len() == 40 && commit.bytes().all(|byte| byte.is_ascii_hexdigit());
        row.key.require(
            whole,
            "has a repository, and no whole `commit` hash",
            "`git rev-parse` gives all 40 digits",
        )?;
        match url::Url::parse(&url) {
            Ok(address) => {
                let bare = address.password().is_none() && (address.username().is_empty() || address.scheme() == "ssh");
                row.key.require(
                    bare,
                    "has a repository whose address holds a credential",
                    "leave that to Git's own helpers",
                )?;
            }
            Err(_) if url.contains(':') => {}
            Err(_) => {
                let problem = format!("has the repository {url}, which is not there");
                row.key.require(
                    self.key.path(url.as_ref()).exists(),
                    &problem,
                    "give an address, or a path from the study file",
                )?;
            }
        }
        Ok(Some(Repo { url, commit }))
    }

    /// A folder's files, the study's over them, and the task's over those.
    fn gather(
        &mut self,
        row: &Row,
        prefix: &str,
        copy: &Option<String>,
        given: &IndexMap<String, String>,
    ) -> Result<Files> {
        let name = format!("{prefix}files");
        let mut files = BTreeMap::new();
        if let Some(template) = copy {
            let name = format!("{prefix}copy");
            let key = self.key.at(&name);
            let dir = self.key.path(self.render(row, &name, template)?.as_ref());
            key.require(
                dir.is_dir(),
                &format!("names {}, which is not a folder", dir.display()),
                "paths are relative to the study file",
            )?;
            let real = dir.canonicalize().context("read", &dir)?;
            if !prefix.is_empty() {
                self.secrets.insert(real);
            } else if let Some(secret) =
                self.secrets.range(real.clone()..).next().filter(|secret| secret.starts_with(&real))
            {
                return Err(key.error(
                    &format!("would show the agent {}", secret.display()),
                    "keep its files in a folder of their own",
                ));
            }
            read_folder(&key, &dir, "", &mut files, &mut { MAX_FILES_BYTES })?;
        }
        let mut add = |key: &Key, path: String, text: String| -> Result<()> {
            let parts: Vec<_> = Path::new(&path).components().filter(|part| *part != Component::CurDir).collect();
            let inside = !parts.is_empty()
                && parts.iter().all(|part| matches!(part, Component::Normal(_)))
                && !path.contains('\0');
            key.require(
                inside,
                &format!("has the path `{path}`, which is not inside the workspace"),
                "use a relative path without `..`",
            )?;
            let path = parts.iter().collect::<PathBuf>().to_string_lossy().into_owned();
            let executable = text.starts_with("#!");
            files.insert(path, Content::new(text.into_bytes(), executable));
            Ok(())
        };
        for (path, template) in given {
            add(&self.key.at(&name), self.render(row, &name, path)?, self.render(row, &name, template)?)?;
        }
        for (path, text) in self.own::<IndexMap<String, String>>(row, &name)?.unwrap_or_default() {
            add(&row.key.at(&name), path, text)?;
        }
        let folder = |path: &&String| {
            Path::new(path).ancestors().skip(1).any(|dir| dir.to_str().is_some_and(|dir| files.contains_key(dir)))
        };
        match files.keys().find(folder) {
            Some(path) => {
                Err(row.key.error(&format!("has the file `{path}` inside another file"), "rename one of them"))
            }
            None => Ok(Files(files)),
        }
    }
}

fn read_folder(
    key: &Key,
    dir: &Path,
    prefix: &str,
    files: &mut BTreeMap<String, Content>,
    room: &mut u64,
) -> Result<()> {
    for entry in fs::read_dir(dir).context("list", dir)? {
        let entry = entry.context("list", dir)?;
        let path = entry.path();
        let name = entry.file_name().to_string_lossy().into_owned();
        let metadata = entry.metadata().context("read", &path)?;
        if IGNORED.contains(&&*name) || name == ".DS_Store" {
            continue;
        }
        if metadata.is_dir() {
            read_folder(key, &path, &format!("{prefix}{name}/"), files, room)?;
            continue;
        }
        key.require(
            metadata.is_file(),
            &format!("holds {}, which is a link or a device", path.display()),
            "make it in `setup`",
        )?;
        let too_large =
            || key.error("holds more than 64 MiB", "give a larger project as `repo`, or fetch it in `setup`");
        *room = room.checked_sub(metadata.len().max(512)).ok_or_else(too_large)?;
        let content =
            Content::new(input::read_bytes(&path, MAX_FILES_BYTES)?, metadata.permissions().mode() & 0o100 != 0);
        files.insert(format!("{prefix}{name}"), content);
    }
    Ok(())
}
