//! The standard variables of an OpenTelemetry exporter. Flags win over them.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use percent_encoding::percent_decode_str;
use reqwest::Url;
use reqwest::header::HeaderName;

use crate::agent::remote::Server;
use crate::net::headers::secret;

const GRPC_PORT: u16 = 4317;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Protocol {
    Grpc,
    #[value(name = "http/protobuf", alias = "http")]
    Http,
}

pub struct OtelEnvironment(BTreeMap<String, String>);

impl OtelEnvironment {
    pub fn of_this_process() -> Self {
        let all = std::env::vars_os();
        Self::new(
            all.filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())),
        )
    }

    /// An empty variable counts as unset.
    fn new(all: impl Iterator<Item = (String, String)>) -> Self {
        Self(
            all.filter(|(name, value)| name.starts_with("OTEL_") && !value.trim().is_empty())
                .collect(),
        )
    }

    /// The full name and the value of a setting for profiles, or else for all signals.
    fn get(&self, setting: &str) -> Option<(&str, &str)> {
        let names = ["PROFILES_", ""].map(|signal| format!("OTEL_EXPORTER_OTLP_{signal}{setting}"));
        let (name, value) = names.iter().find_map(|name| self.0.get_key_value(name))?;
        Some((name, value.trim()))
    }

    fn parse<T>(&self, setting: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
        let parse = |(name, value): (&str, _)| parse(value).with_context(|| name.to_owned());
        self.get(setting).map(parse).transpose()
    }

    pub fn has_endpoint(&self) -> bool {
        self.get("ENDPOINT").is_some()
    }

    /// Fills in what the flags left open.
    pub fn complete(&self, mut server: Server, protocol: Option<Protocol>) -> Result<Server> {
        let protocol = match protocol {
            None => self.parse("PROTOCOL", |text| {
                Protocol::from_str(text, true).ok().context("write grpc or http/protobuf")
            })?,
            given => given,
        };
        if let Some((name, url)) = self.get("ENDPOINT").filter(|_| server.url.is_empty()) {
            // gRPC's exporters also take an address alone.
            let is_insecure =
                self.get("INSECURE").is_some_and(|it| it.1.eq_ignore_ascii_case("true"));
            server.url = match url.contains("://") {
                true => url.into(),
                false => format!("{}://{url}", if is_insecure { "http" } else { "https" }),
            };
            server.is_whole_url = name.contains("PROFILES");
        }
        let port = Url::parse(&server.url).ok().and_then(|url| url.port());
        server.is_grpc = protocol.map_or(port == Some(GRPC_PORT), |it| it == Protocol::Grpc);
        let is_uncompressed = self.parse("COMPRESSION", |text| match &*text.to_lowercase() {
            "gzip" => Ok(false),
            "none" => Ok(true),
            _ => bail!("write gzip or none"),
        });
        server.is_uncompressed = is_uncompressed?.unwrap_or(false);
        let timeout = self.parse("TIMEOUT", |text| text.parse().context("write milliseconds"))?;
        server.timeout = timeout.filter(|&it| it > 0).map(Duration::from_millis);
        let path = |setting| self.get(setting).map(|(_, path)| path.into());
        server.ca_file = server.ca_file.or(path("CERTIFICATE"));
        server.identity = match (path("CLIENT_CERTIFICATE"), path("CLIENT_KEY")) {
            (Some(certificate), Some(key)) => Some([certificate, key]),
            (None, None) => None,
            _ => {
                bail!("set both OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and …_CLIENT_KEY, or neither")
            }
        };
        let header = |(name, value): (String, String)| {
            HeaderName::try_from(name).ok().zip(secret(&value)).context("one is not a valid header")
        };
        let headers = self.parse("HEADERS", |text| pairs(text)?.into_iter().map(header).collect());
        server.headers = headers?.unwrap_or_default();
        Ok(server)
    }

    pub fn resource_attributes(&self) -> Result<BTreeMap<String, String>> {
        const NAME: &str = "OTEL_RESOURCE_ATTRIBUTES";
        pairs(self.0.get(NAME).map_or("", |text| text)).context(NAME)
    }
}

/// No message quotes a pair, which may hold a secret.
fn pairs(text: &str) -> Result<BTreeMap<String, String>> {
    let decode =
        |text: &str| Some(percent_decode_str(text.trim()).decode_utf8().ok()?.into_owned());
    let pair = |(number, text): (u32, &str)| {
        let pair = text.split_once('=').and_then(|(key, value)| decode(key).zip(decode(value)));
        let pair = pair.filter(|(key, _)| !key.is_empty());
        pair.with_context(|| format!("item {number} must be KEY=VALUE, with %2C for a comma"))
    };
    (1..).zip(text.split(',')).filter(|(_, text)| !text.trim().is_empty()).map(pair).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn server(flag: &str, variables: &[(&str, &str)]) -> Result<Server> {
        let all = variables
            .iter()
            .map(|(name, it)| (format!("OTEL_EXPORTER_OTLP_{name}"), it.to_string()));
        OtelEnvironment::new(all).complete(Server { url: flag.into(), ..Server::default() }, None)
    }

    #[test]
    fn a_flag_wins_over_the_variable_for_profiles_and_that_over_the_general_one() {
        let general = ("ENDPOINT", "http://all:4317");
        let variables = [general, ("PROFILES_ENDPOINT", "http://own/p")];
        let found = |flag, variables| {
            let Server { url, is_whole_url, is_grpc, .. } = server(flag, variables).unwrap();
            (url, is_whole_url, is_grpc)
        };
        assert_eq!(found("http://flag", &variables), ("http://flag".into(), false, false));
        assert_eq!(found("", &variables), ("http://own/p".into(), true, false));
        assert_eq!(found("", &variables[..1]), ("http://all:4317".into(), false, true));
        let bare = [("ENDPOINT", "all:1"), ("INSECURE", "TRUE"), ("PROTOCOL", "grpc")];
        assert_eq!(found("", &bare), ("http://all:1".into(), false, true));
    }

    #[test]
    fn headers_are_decoded_and_a_wrong_variable_is_named_but_not_quoted() {
        let headers = server("", &[("HEADERS", "a = b%20c=,, D=e")]).unwrap().headers;
        assert_eq!([&headers["a"], &headers["d"]], ["b c=", "e"]);
        for name in ["HEADERS", "PROFILES_PROTOCOL", "TIMEOUT", "COMPRESSION"] {
            let error = format!("{:#}", server("", &[(name, "s3cret")]).err().unwrap());
            assert!(error.contains(name) && !error.contains("s3cret"), "{error}");
        }
    }
}
