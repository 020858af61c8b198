//! What tells one kind of server from the other.

use anyhow::Result;

use super::endpoint::{Endpoint, Server};
use super::otlp::{self, Otlp};
use super::{pyroscope, series};
use crate::agent::Interval;

/// The kind of server.
#[derive(Clone)]
pub enum Format {
    Otlp(Otlp),
    Pyroscope,
}

impl Format {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Otlp(_) => "otlp",
            Self::Pyroscope => "pyroscope",
        }
    }

    pub fn endpoint(&self, server: &Server) -> Result<Endpoint> {
        let route = match self {
            Self::Otlp(_) if server.is_grpc => otlp::GRPC_ROUTE,
            Self::Otlp(_) => otlp::HTTP_ROUTE,
            Self::Pyroscope => pyroscope::ROUTE,
        };
        Endpoint::new(server, route)
    }

    /// Bodies with the number of samples in each. A row that is too large by itself gets none.
    pub(super) fn requests(&self, interval: &Interval) -> Result<Vec<(Option<Vec<u8>>, u64)>> {
        series::split(interval, |span, all| match self {
            Self::Otlp(otlp) => otlp.encode(span, all),
            Self::Pyroscope => pyroscope::encode(span, all),
        })
    }

    pub(super) fn hint_for_unknown_route(&self) -> &'static str {
        match self {
            Self::Otlp(_) => {
                "; a Collector needs --feature-gates=service.profilesSupport and a profiles pipeline"
            }
            Self::Pyroscope => "",
        }
    }
}
