//! The flags of the sinks that post to a server, and of their spool.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::agent::remote::{Endpoint, OTLP, PYROSCOPE, Protocol, Remote, Server};
use crate::agent::{Health, NamedSink};

#[derive(clap::Args)]
pub struct RemoteArgs {
    /// Send OTLP profiles over HTTP to this base URL
    #[arg(long, value_name = "URL")]
    otlp: Option<String>,

    /// A file with a bearer token for --otlp
    #[arg(long, value_name = "FILE", requires = "otlp")]
    otlp_token_file: Option<PathBuf>,

    /// A file of `Name: value` lines for --otlp
    #[arg(long, value_name = "FILE", requires = "otlp")]
    otlp_headers_file: Option<PathBuf>,

    /// Trust these PEM certificates for --otlp, and not the system's
    #[arg(long, value_name = "FILE", requires = "otlp")]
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
        self.servers().next().is_some()
    }

    pub fn check(&self) -> Result<()> {
        self.servers().try_for_each(|(protocol, server)| {
            let endpoint = Endpoint::new(&server, protocol.route);
            endpoint.map(drop).with_context(|| format!("--{}", protocol.name))
        })
    }

    pub fn open(&self, health: &Health) -> Result<Vec<NamedSink>> {
        let open = |(protocol, server): (&'static Protocol, Server)| -> Result<NamedSink> {
            let spool = (&*self.spools()?, u64::from(self.spool_mib) << 20);
            let sink = Remote::open(protocol, &server, spool, health.sink(protocol.name))?;
            Ok((protocol.name.into(), Box::new(sink)))
        };
        self.servers().map(open).collect()
    }

    fn servers(&self) -> impl Iterator<Item = (&'static Protocol, Server)> {
        let otlp = [&self.otlp_token_file, &self.otlp_headers_file, &self.otlp_ca_file];
        let pyroscope =
            [&self.pyroscope_token_file, &self.pyroscope_headers_file, &self.pyroscope_ca_file];
        let all = [(&OTLP, &self.otlp, otlp), (&PYROSCOPE, &self.pyroscope, pyroscope)];
        all.into_iter().filter_map(|(protocol, url, files)| {
            let [token_file, headers_file, ca_file] = files.map(Clone::clone);
            Some((protocol, Server { url: url.clone()?, token_file, headers_file, ca_file }))
        })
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
