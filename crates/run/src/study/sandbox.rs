//! `[sandbox]`, and the pinning of images.

use std::{
    collections::HashMap,
    path::Path,
    process::{Command, Stdio},
};

use super::{
    document::Key,
    file::{SandboxFile, SandboxType},
    program,
};
use crate::process;
use sealrun_core::{
    Result,
    journal::Digest,
    plan::{Image, Sandbox, SandboxKind},
};

/// The container engine, and the images that have been pinned so far.
#[derive(Debug, Default)]
pub struct Images {
    engine: Option<Vec<String>>,
    pinned: HashMap<String, Image>,
}

pub fn resolve(key: &Key, file: Option<&SandboxFile>) -> Result<(Option<Sandbox>, Images)> {
    let Some(file) = file else { return Ok(Default::default()) };
    if file.r#type != SandboxType::Container {
        let given =
            [("image", file.image.is_some()), ("engine", file.engine.is_some()), ("run_args", file.run_args.is_some())];
        key.forbid(&given, "without a container")?;
    }
    let kind = match file.r#type {
        SandboxType::Bubblewrap => SandboxKind::Bubblewrap,
        SandboxType::Container => SandboxKind::Container,
        SandboxType::None => {
            let given = [
                ("network", file.network.is_some()),
                ("setup_network", file.setup_network.is_some()),
                ("lasting", file.lasting.is_some()),
                ("memory_mib", file.memory_mib.is_some()),
                ("processes", file.processes.is_some()),
                ("disk_mib", file.disk_mib.is_some()),
                ("mounts", file.mounts.is_some()),
                ("env", file.env.is_some()),
            ];
            return key.forbid(&given, "on the host, where nothing is bounded").map(|()| Default::default());
        }
    };
    let bound = |name: &str, given: Option<u64>, least: u64, default: u64| {
        let value = given.unwrap_or(default);
        let fits = (least..=1 << 24).contains(&value);
        key.at(name)
            .require(fits, &format!("must be from {least} to 2^24"), &format!("{default} is the default"))
            .map(|()| value)
    };
    let mounts = file.mounts.clone().unwrap_or_default();
    let env = file.env.clone().unwrap_or_default();
    let plain = mounts.iter().all(|mount| Path::new(mount).is_absolute() && !mount.contains(':'));
    key.at("mounts").require(
        plain,
        "must hold absolute paths",
        "each folder is shown at the path that it has on the host",
    )?;
    program::check_env(&key.at("env"), &env)?;
    let mut images = Images { engine: file.engine.clone(), pinned: HashMap::new() };
    let sandbox = Sandbox {
        kind,
        network: file.network.unwrap_or(false),
        lasting: file.lasting.unwrap_or(false),
        memory_bytes: bound("memory_mib", file.memory_mib, 16, 2048)? << 20,
        processes: bound("processes", file.processes, 8, 256)?,
        disk_bytes: bound("disk_mib", file.disk_mib, 1, 1024)? << 20,
        mounts,
        env,
        image: file.image.as_ref().map(|name| images.pin(&key.at("image"), name)).transpose()?,
        run_args: file.run_args.clone().unwrap_or_default(),
        build_args: file.build_args.clone().unwrap_or_default(),
    };
    Ok((Some(sandbox), images))
}

impl Images {
    /// The engine's program and its own options. An error is at `key`.
    pub fn engine(&self, key: &Key) -> Result<Vec<String>> {
        let find =
            |name: &str| process::find(name, &key.path(".".as_ref())).map(|path| path.to_string_lossy().into_owned());
        let found = match self.engine.as_deref() {
            Some([program, options @ ..]) => find(program).map(|program| [&[program], options].concat()),
            _ => find("podman").or_else(|| find("docker")).map(|program| vec![program]),
        };
        let hint = "install Podman (`apt install podman`) or Docker, or name yours in the sandbox's `engine`";
        found.ok_or_else(|| key.error("needs a container engine, and none is on the PATH", hint))
    }

    /// A name with a digest needs no engine. Any other is looked up among the images that are here.
    pub fn pin(&mut self, key: &Key, name: &str) -> Result<Image> {
        if let Some(image) = self.pinned.get(name) {
            return Ok(image.clone());
        }
        key.require(
            name.starts_with(char::is_alphanumeric),
            "is not the name of an image",
            "give one such as \"python:3.12-slim\"",
        )?;
        let has_digest =
            name.rsplit('@').next().and_then(|last| last.strip_prefix("sha256:")).and_then(Digest::parse).is_some();
        let pinned = if has_digest { name.to_owned() } else { self.look_up(key, name)? };
        Ok(self.pinned.entry(name.to_owned()).or_insert(Image { name: name.to_owned(), pinned }).clone())
    }

    fn look_up(&self, key: &Key, name: &str) -> Result<String> {
        let engine = self.engine(key)?;
        let mut command = Command::new(&engine[0]);
        let output = command
            .args(&engine[1..])
            .args(["image", "inspect", "--format={{.Id}}", name])
            .stdin(Stdio::null())
            .output();
        let (out, err) =
            output.map_or_else(|error| (Vec::new(), error.to_string().into()), |done| (done.stdout, done.stderr));
        let id = Digest::parse(String::from_utf8_lossy(&out).trim().trim_start_matches("sha256:"));
        id.map(|id| format!("sha256:{id}")).ok_or_else(|| {
            let said = String::from_utf8_lossy(&err).trim().replace('\n', " ");
            key.error(
                &format!("can't be pinned: {said}"),
                format!("pull or build it first: `{} pull {name}`", engine[0]),
            )
        })
    }
}
