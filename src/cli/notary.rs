//! `audit notary`

use std::{net::SocketAddr, num::NonZeroU32, path::PathBuf, time::Duration};

use super::{
    Exit, Reading,
    output::{self, quote_path},
    run::runtime,
};
use sealrun_core::{Result, notary::OtherRun, text::count};
use sealrun_report::{
    self as report,
    table::{align, flat, row},
};
use sealrun_run::{
    gateway::{ClientLimits, Clients, Gateway, ListedRun, Settings, Tls, Upstream, list_runs},
    notary::{Notary, TOKEN_VARIABLE, standing},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Forward clients' calls to providers, and sign a receipt for each
    Serve(Serve),
    /// Make a client's token, and print it this once
    Token(Token),
    /// Change a client's budget or rates
    Limit(Limit),
    /// Take a client's token back; a new one can be made under its name
    Revoke(Named),
    /// List the clients, and the runs with what each has spent
    Ls(Ls),
    /// Verify a run, check that its notary's log has only grown, and list its siblings there as of now
    Check(Check),
}

#[derive(clap::Args)]
struct Folder {
    /// The notary's folder, with its key, its clients and its log
    #[arg(long, value_name = "DIR")]
    dir: PathBuf,
}

#[derive(clap::Args)]
struct Serve {
    #[command(flatten)]
    folder: Folder,
    /// A provider's address; VARIABLE=URL holds the key in that variable for all clients. It can be given several times
    #[arg(long, value_name = "URL", required = true)]
    upstream: Vec<String>,
    /// Where to listen; any address but loopback needs TLS or --behind-proxy
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:8477")]
    listen: SocketAddr,
    /// The certificate and its chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_certificate: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_certificate")]
    tls_key: Option<PathBuf>,
    /// A proxy in front of the notary does TLS
    #[arg(long)]
    behind_proxy: bool,
    /// How long a reply stays in memory, so that a client that has lost it gets the same one
    #[arg(long, value_name = "SECONDS", default_value_t = Settings::KEEP_SECONDS)]
    keep: u64,
}

#[derive(clap::Args)]
struct Token {
    #[command(flatten)]
    folder: Folder,
    /// The client's name, which the public log shows [default: client-1, client-2 and so on]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    limits: LimitFlags,
}

#[derive(clap::Args)]
struct Named {
    #[command(flatten)]
    folder: Folder,
    /// The client
    #[arg(long)]
    name: String,
}

#[derive(clap::Args)]
struct Limit {
    #[command(flatten)]
    client: Named,
    #[command(flatten)]
    limits: LimitFlags,
}

#[derive(clap::Args)]
struct LimitFlags {
    /// Its budget of generated tokens, over all its runs
    #[arg(long, value_name = "N")]
    tokens: Option<u64>,
    /// Its budget of input tokens
    #[arg(long, value_name = "N")]
    input_tokens: Option<u64>,
    /// Its requests in a second [a new client's: 500]
    #[arg(long, value_name = "N")]
    per_second: Option<NonZeroU32>,
    /// Its calls at once [a new client's: 1024]
    #[arg(long, value_name = "N")]
    at_once: Option<NonZeroU32>,
}

impl LimitFlags {
    fn over(&self, before: ClientLimits) -> ClientLimits {
        ClientLimits {
            tokens: self.tokens.or(before.tokens),
            input_tokens: self.input_tokens.or(before.input_tokens),
            per_second: self.per_second.unwrap_or(before.per_second),
            at_once: self.at_once.unwrap_or(before.at_once),
        }
    }
}

#[derive(clap::Args)]
struct Ls {
    #[command(flatten)]
    folder: Folder,
    /// Print the runs as JSON (schemas/notary-ls.json)
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
struct Check {
    #[command(flatten)]
    reading: Reading,
    /// The notary's address
    #[arg(long, value_name = "URL")]
    notary_url: String,
    /// Print one JSON object (schemas/notary-check.json)
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<Exit> {
    match &args.command {
        Command::Serve(args) => serve(args)?,
        Command::Token(args) => token(args)?,
        Command::Limit(Limit { client: Named { folder, name }, limits }) => {
            let clients = Clients::open(&folder.dir)?;
            clients.limit(name, |before| limits.over(before))?;
            output::print(&format!("{name} has {}.", budget(clients.limits(name)?.0)))?;
        }
        Command::Revoke(Named { folder, name }) => {
            Clients::open(&folder.dir)?.revoke(name)?;
            output::print(&format!("The token of {name} is no longer taken."))?;
        }
        Command::Ls(args) => ls(args)?,
        Command::Check(args) => return check(args),
    }
    Ok(Exit::Holds)
}

fn serve(args: &Serve) -> Result<()> {
    let upstreams = args.upstream.iter().map(|given| Upstream::parse(given)).collect::<Result<Vec<_>>>()?;
    let describe =
        |it: &Upstream| format!("Upstream: {}{}\n", it.shown(), if it.has_key() { ", with its key" } else { "" });
    let described: String = upstreams.iter().map(describe).collect();
    let mut settings = Settings::new(&args.folder.dir, upstreams);
    settings.listen = args.listen;
    settings.tls =
        args.tls_certificate.clone().zip(args.tls_key.clone()).map(|(certificate, key)| Tls { certificate, key });
    settings.behind_proxy = args.behind_proxy;
    settings.keep = Duration::from_secs(args.keep);
    runtime()?.block_on(async {
        let gateway = Gateway::bind(settings).await?;
        let key = gateway.key();
        output::print(&format!(
            "Address: {}\nKey: {}\nFingerprint: {}",
            gateway.url(),
            key.to_openssh(),
            key.fingerprint()
        ))?;
        let dir = quote_path(&args.folder.dir);
        output::note(&format!(
            "{described}`audit notary token --dir {dir}` makes a client's token. Ctrl-C stops the notary."
        ));
        match gateway.serve().await {}
    })
}

fn token(args: &Token) -> Result<()> {
    let clients = Clients::create(&args.folder.dir)?;
    let taken = clients.names()?;
    let free = || (1..).map(|n| format!("client-{n}")).find(|name| !taken.contains(name)).unwrap_or_default();
    let name = args.name.clone().unwrap_or_else(free);
    output::print(&clients.issue(&name, |before| args.limits.over(before))?)?;
    let budget = budget(clients.limits(&name)?.0);
    output::note(&format!("That is the {TOKEN_VARIABLE} of {name}, who has {budget}. It is not shown again."));
    Ok(())
}

fn budget(limits: ClientLimits) -> String {
    let parts = [(limits.tokens, "generated token"), (limits.input_tokens, "input token")];
    let parts: Vec<_> = parts.into_iter().filter_map(|(most, what)| Some(count(most?, what))).collect();
    if parts.is_empty() { "no limit on tokens".into() } else { format!("a budget of {}", parts.join(" and ")) }
}

fn ls(args: &Ls) -> Result<()> {
    let clients = Clients::open(&args.folder.dir)?;
    let runs = list_runs(&args.folder.dir)?;
    if args.json {
        return output::print_json(&runs);
    }
    let mut of_clients = vec![row!["client", "runs", "tokens", "input tokens", "has"]];
    for name in clients.names()? {
        let (limits, has_token) = clients.limits(&name)?;
        let sum = |part: fn(&ListedRun) -> u64| {
            runs.iter().filter(|run| run.opened.client == name).map(part).fold(0, u64::saturating_add)
        };
        let has = if has_token { budget(limits) } else { "no token".into() };
        of_clients.push(row![name, sum(|_| 1), sum(|run| run.tokens), sum(|run| run.input_tokens), has]);
    }
    let of_run = |run: &ListedRun| {
        let opened = &run.opened;
        let shard = opened.opening.shard.map(|shard| format!(", shard {shard}")).unwrap_or_default();
        let root = run.root.map_or("NOT CLOSED".into(), |root| format!("{root:.16}"));
        row![
            opened.opening.run,
            opened.time,
            opened.client,
            flat(&opened.opening.study) + &shard,
            run.calls,
            run.tokens,
            root
        ]
    };
    let of_runs: Vec<_> = [row!["run", "opened", "client", "study", "calls", "tokens", "root"]]
        .into_iter()
        .chain(runs.iter().map(of_run))
        .collect();
    output::print(&format!("{}\n\n{}", align(&of_clients), align(&of_runs)))
}

fn check(args: &Check) -> Result<Exit> {
    let notary = Notary::new(&args.notary_url, "")?;
    args.reading.checked("looked up", |run| {
        let found = runtime()?.block_on(standing(run, &notary))?;
        if args.json {
            return output::print_json(&found);
        }
        let siblings = OtherRun::counted(&found.siblings);
        let said = format!("The notary's log has only grown since this run closed. It has {siblings}.");
        output::print(format!("{said}\n{}", report::notary_siblings(&found.siblings)).trim_end())
    })
}
