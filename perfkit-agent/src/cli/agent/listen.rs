//! The flags of the agent's HTTP server.

use std::path::PathBuf;

use anyhow::Result;

use crate::serve::Access;

#[derive(clap::Args)]
#[command(next_help_heading = "HTTP")]
pub struct ListenArgs {
    /// Serve the viewer, /stream, /debug/pprof/profile, /metrics and /healthz on this IP:PORT
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,

    /// Ask clients for the token in this file; needed for an address other than loopback
    #[arg(long, value_name = "FILE", requires = "listen")]
    token_file: Option<PathBuf>,

    /// Serve /healthz alone on this port of every address, to anyone, as for a kubelet's probes
    #[arg(long, value_name = "PORT")]
    pub health_port: Option<u16>,
}

impl ListenArgs {
    pub fn access(&self) -> Result<Option<Access>> {
        let access = |address| Access::new(address, self.token_file.as_deref());
        self.listen.as_deref().map(access).transpose()
    }
}
