//! One Harbor task, from its folder. Each error says why it can't be run, and goes on from the task's name.

use std::{
    path::{Component, Path, PathBuf},
    sync::LazyLock,
};

use indexmap::IndexMap;
use regex::Regex;

use super::{
    config::{self, Config, Environment, Mode, Network},
    folder::{self, CONFIG, ENVIRONMENT, INSTRUCTION, SOLUTION, TESTS},
};
use sealrun_core::{
    journal::Digest,
    json::{self, Object},
    plan::{
        Artifact, CollectCommand, Container, HarborTask, HealthCheck, Hidden, ImageSource, SeparateVerifier, Variable,
        Verifier,
    },
};
use sealrun_store::input;

const MAX_TEXT_BYTES: u64 = 4 << 20;
/// The default timeout of a task's tests.
const VERIFIER_SECONDS: f64 = 600.0;
/// The name of the agent's container in a Compose file.
const MAIN_SERVICE: &str = "main";
const COMPOSE: &str = "docker-compose.yaml";
const DOCKERFILE: &str = "Dockerfile";
/// A separate verifier always gets this folder.
const ARTIFACTS: &str = "/logs/artifacts";

static CANARY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("(?i)^(<!--.*canary.*-->|#.*canary.*)$").expect("the pattern is fixed"));
static FROM_HOST: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\$\{([^}:]+)(?::-(.*))?\}$").expect("the pattern is fixed"));

/// A task of which only `task.toml` has been read.
pub struct Configured {
    pub dir: PathBuf,
    config: Config,
}

/// A task that can be run.
pub struct Loaded {
    pub instruction: String,
    pub task: HarborTask,
    pub hidden: Hidden,
}

impl Configured {
    pub fn read(dir: PathBuf) -> Result<Self, String> {
        let text = text_of(&dir, CONFIG)?;
        let config = toml::from_str(&text).map_err(|error| {
            let line = input::line_at(&text, error.span().map_or(0, |span| span.start));
            format!("has a {CONFIG} that can't be read at line {line}: {}", error.message().replace('\n', " "))
        })?;
        Ok(Self { dir, config })
    }

    /// The keys of its `[metadata]`.
    pub fn metadata(&self) -> Object {
        let plain =
            |value: &toml::Value| value.as_datetime().map_or_else(|| json::to_value(value), |it| it.to_string().into());
        self.config.metadata.iter().map(|(name, value)| (name.clone(), plain(value))).collect()
    }

    /// Its timeouts and its resources, by the names of the settings that replace them in a trial of Harbor's.
    pub fn own_limits(&self) -> Result<IndexMap<String, f64>, String> {
        let Config { agent, verifier, environment, .. } = &self.config;
        let size = |name, given, older: &Option<toml::Value>| {
            mebibytes(name, given, older.as_ref()).map(|it| it.map(|mib| mib as f64))
        };
        let limits = [
            ("agent.override_timeout_sec", agent.timeout_sec),
            ("verifier.override_timeout_sec", verifier.timeout_sec.or(Some(VERIFIER_SECONDS))),
            ("environment.override_cpus", environment.cpus),
            ("environment.override_gpus", Some(environment.gpus as f64)),
            ("environment.override_memory_mb", size("memory", environment.memory_mb, &environment.memory)?),
            ("environment.override_storage_mb", size("storage", environment.storage_mb, &environment.storage)?),
        ];
        Ok(limits.into_iter().filter_map(|(name, limit)| Some((name.to_owned(), limit?))).collect())
    }

    /// The variables of its `solve.sh`.
    pub fn solution_env(&self, passed: &[String]) -> Result<IndexMap<String, Variable>, String> {
        variables(&self.config.solution.env, passed)
    }

    /// `passed` are the host's variables that it may read.
    pub fn load(&self, passed: &[String]) -> Result<Loaded, String> {
        let Config { agent, verifier, environment, .. } = &self.config;
        let unsupported = self.unsupported();
        if !unsupported.is_empty() {
            return Err(format!("needs {}", unsupported.join(", and ")));
        }
        let instruction = without_canary(&text_of(&self.dir, INSTRUCTION)?.replace("\r\n", "\n"));
        if instruction.trim().is_empty() {
            return Err(format!("has an empty {INSTRUCTION}"));
        }
        let container = self.container(environment, (environment.docker_image.as_ref(), ENVIRONMENT), passed)?;
        let separate = self.is_separate().then(|| self.separate(&container, passed)).transpose()?;
        if !separate.as_ref().is_some_and(|separate| separate.has_tests) && !self.has(TESTS, "test.sh") {
            return Err("has no tests/test.sh".into());
        }
        let collect = |given: &config::Collect| {
            let timeout_ms = milliseconds(given.timeout_sec.unwrap_or(60.0))?;
            Ok::<_, String>(CollectCommand { command: given.command.clone(), user: user(&given.user), timeout_ms })
        };
        let verifier = Verifier {
            tests: self.read_part(TESTS, folder::hash)?.unwrap_or(Digest::ZERO),
            user: user(&verifier.user),
            timeout_ms: milliseconds(verifier.timeout_sec.unwrap_or(VERIFIER_SECONDS))?,
            env: variables(&verifier.env, passed)?,
            collect: verifier.collect.iter().map(collect).collect::<Result<_, _>>()?,
            separate,
        };
        let time_ms = agent.timeout_sec.map(milliseconds).transpose()?;
        let hidden = Hidden {
            files: self.read_part(TESTS, folder::small_files)?.unwrap_or_default(),
            solution_files: self.read_part(SOLUTION, folder::small_files)?.unwrap_or_default(),
            solution_script: if self.has(SOLUTION, "solve.sh") { "/solution/solve.sh".into() } else { String::new() },
            solution_answer: None,
            ..Hidden::default()
        };
        Ok(Loaded { instruction, task: HarborTask { container, user: user(&agent.user), time_ms, verifier }, hidden })
    }

    fn is_separate(&self) -> bool {
        let verifier = &self.config.verifier;
        verifier.environment_mode.map_or(verifier.environment.is_some(), |mode| mode == Mode::Separate)
    }

    fn has(&self, folder: &str, name: &str) -> bool {
        self.dir.join(folder).join(name).is_file()
    }

    fn read_part<T>(&self, name: &str, read: fn(&Path) -> std::io::Result<T>) -> Result<Option<T>, String> {
        let found = folder::part(&self.dir, name).and_then(|path| path.as_deref().map(read).transpose());
        found.map_err(|error| format!("has a folder `{name}` that can't be read: {error}"))
    }

    /// Each thing that it needs and that isn't supported, by name.
    fn unsupported(&self) -> Vec<&'static str> {
        let Config { agent, verifier, environment, artifacts, steps, schema_version, .. } = &self.config;
        let environments = || std::iter::once(environment).chain(&verifier.environment);
        let is_other = |service: &Option<String>| service.as_ref().is_some_and(|name| name != MAIN_SERVICE);
        let has_services = verifier.collect.iter().any(|command| is_other(&command.service))
            || artifacts.iter().any(|it| matches!(it, config::Artifact::Table { service, .. } if is_other(service)));
        let phases = [agent.network_mode, verifier.network_mode];
        let mut networks = environments().map(Environment::network).chain(phases.into_iter().flatten());
        // A separate verifier's container is simply started with the network of its phase.
        let shared_phases = &phases[..if self.is_separate() { 1 } else { 2 }];
        [
            (
                schema_version.as_ref().is_some_and(|version| version.split('.').next() != Some("1")),
                "a later task format",
            ),
            (!steps.is_empty(), "several steps"),
            (
                has_services || self.has(ENVIRONMENT, COMPOSE) || (self.is_separate() && self.has(TESTS, COMPOSE)),
                "Docker Compose",
            ),
            (environments().any(|it| it.os.as_ref().is_some_and(|os| !os.eq_ignore_ascii_case("linux"))), "Windows"),
            (environments().any(|it| it.gpus > 0), "GPUs"),
            (environments().any(|it| it.tpu.is_some()), "a TPU"),
            (!environment.mcp_servers.is_empty(), "MCP servers"),
            (environment.skills_dir.is_some(), "skills"),
            (networks.any(|network| network == Network::Allowlist), "a list of allowed hosts"),
            (
                shared_phases.iter().flatten().any(|&own| own != environment.network()),
                "a network that changes between phases",
            ),
        ]
        .into_iter()
        .filter_map(|(needs, name)| needs.then_some(name))
        .collect()
    }

    /// The image is the one that is named, or else it is built from the folder.
    fn container(
        &self,
        given: &Environment,
        (named, folder): (Option<&String>, &str),
        passed: &[String],
    ) -> Result<Container, String> {
        let hash = || self.read_part(folder, folder::hash);
        let (image, files) = match named.filter(|name| !name.is_empty()) {
            Some(name) if !name.starts_with(char::is_alphanumeric) => {
                return Err(format!("has the image `{name}`, which is no name"));
            }
            Some(name) if folder == TESTS || self.has(folder, DOCKERFILE) => (ImageSource::Named(name.clone()), None),
            Some(name) => (ImageSource::Named(name.clone()), hash()?),
            None if self.has(folder, DOCKERFILE) => (ImageSource::Built(hash()?.unwrap_or(Digest::ZERO)), None),
            None => return Err(format!("has neither {folder}/{DOCKERFILE} nor a `docker_image`")),
        };
        if given.cpus.is_some_and(|cpus| !(cpus > 0.0 && cpus.is_finite())) {
            return Err("has a number of `cpus` that is not above 0".into());
        }
        Ok(Container {
            image,
            files,
            build_timeout_ms: milliseconds(given.build_timeout_sec.unwrap_or(600.0))?,
            workdir: given.workdir.clone().filter(|dir| !dir.is_empty()),
            env: variables(&given.env, passed)?,
            cpus: given.cpus,
            memory_mib: mebibytes("memory", given.memory_mb, given.memory.as_ref())?,
            storage_mib: mebibytes("storage", given.storage_mb, given.storage.as_ref())?,
            network: given.network() == Network::Public,
            health_check: given.healthcheck.as_ref().map(health_check).transpose()?,
        })
    }

    fn separate(&self, agents: &Container, passed: &[String]) -> Result<SeparateVerifier, String> {
        let Config { verifier, environment, artifacts, .. } = &self.config;
        let named = verifier.environment.as_ref().and_then(|own| own.docker_image.as_ref());
        let has_tests = named.is_some() || self.has(TESTS, DOCKERFILE);
        let image = if has_tests { (named, TESTS) } else { (environment.docker_image.as_ref(), ENVIRONMENT) };
        let own = self.container(verifier.environment.as_ref().unwrap_or(environment), image, passed)?;
        let network = verifier.network_mode.map_or(own.network, |mode| mode == Network::Public);
        let mut artifacts: Vec<_> = artifacts.iter().map(artifact).collect::<Result<_, _>>()?;
        if artifacts.iter().all(|given| given.path != ARTIFACTS) {
            artifacts.insert(0, Artifact { path: ARTIFACTS.into(), exclude: Vec::new() });
        }
        // Harbor runs no health check there, and gives both builds the same time.
        let container = Container { network, health_check: None, build_timeout_ms: agents.build_timeout_ms, ..own };
        Ok(SeparateVerifier { container, has_tests, artifacts })
    }
}

pub(super) fn text_of(dir: &Path, name: &str) -> Result<String, String> {
    let unreadable = |cause: &str| format!("has a file {name} that can't be read: {cause}");
    let path = folder::part(dir, name).map_err(|error| unreadable(&error.to_string()))?;
    input::read_text(&path.ok_or_else(|| format!("has no {name}"))?, MAX_TEXT_BYTES)
        .map_err(|error| unreadable(error.message()))
}

/// An instruction without the leading comments that mark it as a benchmark's.
fn without_canary(text: &str) -> String {
    let lines = text.split_inclusive('\n').skip_while(|line| CANARY.is_match(line.trim()));
    lines.skip_while(|line| line.trim().is_empty()).collect()
}

fn user(given: &Option<config::User>) -> Option<String> {
    given.as_ref().map(config::User::word)
}

fn milliseconds(seconds: f64) -> Result<u64, String> {
    match (0.0..=1e7).contains(&seconds) {
        true => Ok((seconds * 1e3).round() as u64),
        false => Err(format!("has a time of {seconds} seconds, which is not from 0 to 10,000,000")),
    }
}

/// `older` is a size such as `2G`. Harbor passes over one that is no text.
fn mebibytes(name: &str, given: Option<u64>, older: Option<&toml::Value>) -> Result<Option<u64>, String> {
    let Some(size) = older.and_then(toml::Value::as_str).map(|size| size.trim().to_uppercase()) else {
        return Ok(given);
    };
    let in_unit = |(unit, factor): (char, f64)| Some((size.strip_suffix(unit)?.parse::<f64>().ok()? * factor) as u64);
    match [('G', 1024.0), ('M', 1.0), ('K', 1.0 / 1024.0)].into_iter().find_map(in_unit) {
        Some(size) if given.is_none_or(|given| given == size) => Ok(Some(size)),
        Some(_) => Err(format!("has a `{name}` and a `{name}_mb` that differ")),
        None => Err(format!("has `{name} = \"{size}\"`, which is no size such as 2G")),
    }
}

/// A variable of the host's is read only if it is `passed`. Otherwise its default stands, unless that is empty: tests that
/// lack their key would fail, and that would look like the agent's doing.
fn variables(given: &IndexMap<String, String>, passed: &[String]) -> Result<IndexMap<String, Variable>, String> {
    let variable = |(name, value): (&String, &String)| {
        if name.is_empty() || name.contains(['=', '\0', '\n']) || value.contains('\0') {
            return Err(format!("has a variable `{}`, which no program can be given", name.escape_debug()));
        }
        let Some(found) = FROM_HOST.captures(value) else { return Ok((name.clone(), Variable::Text(value.clone()))) };
        let host = found[1].to_owned();
        match found.get(2).map(|default| default.as_str().to_owned()) {
            default if passed.contains(&host) => Ok((name.clone(), Variable::Host { name: host, default })),
            Some(default) if !default.is_empty() => Ok((name.clone(), Variable::Text(default))),
            _ => Err(format!("needs your variable {host}, which `pass_env` under [tasks] doesn't list")),
        }
    };
    given.iter().map(variable).collect()
}

fn health_check(given: &config::HealthCheck) -> Result<HealthCheck, String> {
    Ok(HealthCheck {
        command: given.command.clone(),
        timeout_ms: milliseconds(given.timeout_sec.unwrap_or(30.0))?,
        interval_ms: milliseconds(given.interval_sec.unwrap_or(5.0))?,
        retries: given.retries.unwrap_or(3),
        start_period_ms: milliseconds(given.start_period_sec.unwrap_or(0.0))?,
        start_interval_ms: milliseconds(given.start_interval_sec.unwrap_or(5.0))?,
    })
}

fn artifact(given: &config::Artifact) -> Result<Artifact, String> {
    let (source, exclude) = match given {
        config::Artifact::Path(source) => (source, Vec::new()),
        config::Artifact::Table { source, exclude, .. } => (source, exclude.clone()),
    };
    let path: PathBuf = Path::new("/").join(source).components().collect();
    if path.parent().is_none() || path.components().any(|part| part == Component::ParentDir) {
        return Err(format!("has the artifact `{source}`, which is the root or holds `..`"));
    }
    match exclude.iter().find(|pattern| glob::Pattern::new(pattern).is_err()) {
        Some(pattern) => Err(format!("excludes `{pattern}` from an artifact, which is no glob pattern")),
        None => Ok(Artifact { path: path.to_string_lossy().into_owned(), exclude }),
    }
}
