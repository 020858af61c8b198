//! The flags of the sinks that post to a server, and of their spool.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::otel_environment::{OtelEnvironment, Protocol};
use crate::agent::remote::{Format, Otlp, Remote, Server};
use crate::agent::{Health, NamedSink};
use crate::usage::ensure_usage;

#[derive(clap::Args)]
pub struct RemoteArgs {
    /// Send OTLP profiles to this base URL [default: $OTEL_EXPORTER_OTLP_ENDPOINT]
    #[arg(long, value_name = "URL")]
    otlp: Option<String>,

    /// How to talk to --otlp [default: grpc on port 4317, else http/protobuf]
    #[arg(long, value_name = "NAME")]
    otlp_protocol: Option<Protocol>,

    /// Give OTLP samples their pid and tid, each of which is a series in Pyroscope
    #[arg(long)]
    otlp_ids: bool,

    /// A file with a bearer token for --otlp
    #[arg(long, value_name = "FILE")]
    otlp_token_file: Option<PathBuf>,

    /// A file of `Name: value` lines for --otlp
    #[arg(long, value_name = "FILE")]
    otlp_headers_file: Option<PathBuf>,

    /// Trust these PEM certificates for --otlp, and not the system's
    #[arg(long, value_name = "FILE")]
    otlp_ca_file: Option<PathBuf>,

    /// Push to the Pyroscope server at this base URL
    #[arg(long, value_name = "URL")]
    pyroscope: Option<String>,

    /// A file with a bearer token for --pyroscope
    #[arg(long, value_name = "FILE", requires = "pyroscope")]
    pyroscope_token_file: Option<PathBuf>,

    /// A file of `Name: value` lines for --pyroscope, such as X-Scope-OrgID
    #[arg(long, value_name = "FILE", requires = "pyroscope")]
    pyroscope_headers_file: Option<PathBuf>,

    /// Trust these PEM certificates for --pyroscope, and not the system's
    #[arg(long, value_name = "FILE", requires = "pyroscope")]
    pyroscope_ca_file: Option<PathBuf>,

    /// Where batches wait to be delivered [default: perfkit/spool in the state folder]
    #[arg(long, value_name = "DIR")]
    pub spool: Option<PathBuf>,

    /// The MiB that may wait for each destination; beyond that the oldest are counted as lost
    #[arg(long, value_name = "N", default_value_t = 256)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub spool_mib: u32,
}

impl RemoteArgs {
    pub fn is_used(&self) -> bool {
        self.uses_otlp() || self.pyroscope.is_some()
    }

    fn uses_otlp(&self) -> bool {
        self.otlp.is_some() || OtelEnvironment::of_this_process().has_endpoint()
    }

    pub fn check(&self) -> Result<()> {
        self.servers()?.into_iter().try_for_each(|(format, server)| {
            let source = match format {
                Format::Otlp(_) if self.otlp.is_none() => "OTEL_EXPORTER_OTLP_ENDPOINT".into(),
                _ => format!("--{}", format.name()),
            };
            format.endpoint(&server).map(drop).context(source)
        })
    }

    pub fn open(&self, health: &Health) -> Result<Vec<NamedSink>> {
        let open = |(format, server): (Format, Server)| -> Result<NamedSink> {
            let (name, spool) =
                (format.name(), (&*self.spools()?, u64::from(self.spool_mib) << 20));
            Ok((name.into(), Box::new(Remote::open(format, &server, spool, health.sink(name))?)))
        };
        self.servers()?.into_iter().map(open).collect()
    }

    fn servers(&self) -> Result<Vec<(Format, Server)>> {
        let server = |url: &Option<String>, files: [&Option<PathBuf>; 3]| {
            let [token_file, headers_file, ca_file] = files.map(Clone::clone);
            let url = url.clone().unwrap_or_default();
            Server { url, token_file, headers_file, ca_file, ..Server::default() }
        };
        let mut servers = Vec::new();
        let files = [&self.otlp_token_file, &self.otlp_headers_file, &self.otlp_ca_file];
        if self.uses_otlp() {
            let environment = OtelEnvironment::of_this_process();
            let otlp =
                Otlp { attributes: environment.resource_attributes()?, has_ids: self.otlp_ids };
            let server = environment.complete(server(&self.otlp, files), self.otlp_protocol)?;
            servers.push((Format::Otlp(otlp), server));
        } else {
            let is_set = self.otlp_ids || self.otlp_protocol.is_some();
            let is_set = is_set || files.iter().any(|file| file.is_some());
            ensure_usage!(!is_set, "the flags that start with --otlp- need --otlp URL");
        }
        let files =
            [&self.pyroscope_token_file, &self.pyroscope_headers_file, &self.pyroscope_ca_file];
        servers.extend(
            self.pyroscope.is_some().then(|| (Format::Pyroscope, server(&self.pyroscope, files))),
        );
        Ok(servers)
    }

    pub fn spools(&self) -> Result<PathBuf> {
        let named = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
        let state = named.or_else(|| match rustix::process::geteuid().is_root() {
            true => Some("/var/lib".into()),
            false => Some(env::home_dir()?.join(".local/state")),
        });
        let spools = self.spool.clone().or(state.map(|state| state.join("perfkit/spool")));
        spools.context("there is no home folder to spool in; name a folder with --spool")
    }
}
