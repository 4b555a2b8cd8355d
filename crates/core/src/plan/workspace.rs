//! Where an episode works: its folder, and the sandbox around it.

use std::{borrow::Cow, collections::BTreeMap};

use base64::{Engine, prelude::BASE64_STANDARD};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    journal::Digest,
    json::{self, is_default},
};

/// How a task's workspace is made: the repository, the files over it, and then the set-up.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Workspace {
    /// The repository that it starts from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub repo: Option<Repo>,
    /// The hash of the plan's line with its files.
    pub files: Digest,
    /// A shell script that runs once for the task.
    #[serde(default, skip_serializing_if = "is_default")]
    pub setup: String,
    /// That script has no network.
    #[serde(default, skip_serializing_if = "is_default")]
    pub offline_setup: bool,
    /// A shell script that runs after each episode, however that ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub teardown: String,
    /// How long either may take.
    pub timeout_ms: u64,
    /// Names of files and folders whose changes are not recorded.
    pub ignore: Vec<String>,
    /// The task's own image, in place of the sandbox's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub image: Option<Image>,
}

/// A Git repository at one commit.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Repo {
    /// An address, or a path from the study's folder.
    pub url: String,
    /// The commit's whole hash.
    pub commit: String,
}

/// Files by their paths in a workspace, with `/` between the parts.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Files(#[serde(deserialize_with = "sorted")] pub BTreeMap<String, Content>);

fn sorted<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, Content>, D::Error> {
    json::map(deserializer).map(|files| files.into_iter().collect())
}

/// What a file holds.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Content {
    /// Its text, or its bytes in base64.
    pub data: String,
    /// Which of the two.
    #[serde(default, skip_serializing_if = "is_default")]
    pub base64: bool,
    /// Whether it may be run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub executable: bool,
}

impl Content {
    /// A file with these bytes.
    pub fn new(bytes: Vec<u8>, executable: bool) -> Self {
        match String::from_utf8(bytes) {
            Ok(data) if !data.contains('\0') => Self { data, base64: false, executable },
            Ok(text) => Self { data: BASE64_STANDARD.encode(text), base64: true, executable },
            Err(error) => Self { data: BASE64_STANDARD.encode(error.as_bytes()), base64: true, executable },
        }
    }

    /// Its bytes; `None` if it claims to be base64 and is not.
    pub fn bytes(&self) -> Option<Cow<'_, [u8]>> {
        if self.base64 {
            BASE64_STANDARD.decode(&self.data).ok().map(Cow::Owned)
        } else {
            Some(self.data.as_bytes().into())
        }
    }
}

/// What confines an episode's programs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sandbox {
    /// What does the confining.
    pub kind: SandboxKind,
    /// Whether tools and scorers may use the network.
    pub network: bool,
    /// The tools `bash` and `python` share one sandbox for the whole session, and not one for each call.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lasting: bool,
    /// The memory of a call's processes together.
    pub memory_bytes: u64,
    /// A call's processes and threads.
    pub processes: u64,
    /// The workspace and `/tmp` together.
    pub disk_bytes: u64,
    /// Folders of the host that are there, read-only, at the same paths.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mounts: Vec<String>,
    /// Variables for every program.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty", deserialize_with = "json::map")]
    pub env: IndexMap<String, String>,
    /// A container's image, for the tasks that have none of their own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub image: Option<Image>,
    /// Further options of a container engine's `run`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub run_args: Vec<String>,
    /// Further options of its `build`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub build_args: Vec<String>,
}

/// A kind of sandbox.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SandboxKind {
    /// Linux namespaces over the host's own programs.
    Bubblewrap,
    /// Docker or Podman.
    Container,
}

/// A container image.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Image {
    /// As the study names it.
    pub name: String,
    /// What is run: `name@sha256:…`, or the image's own id `sha256:…`.
    pub pinned: String,
}
