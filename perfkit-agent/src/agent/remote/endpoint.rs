//! A server's address, and the certificates and headers that it takes to talk to it.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Certificate, Url, redirect};
use sha2::{Digest, Sha256};

use crate::net;

const TIMEOUT: Duration = Duration::from_secs(30);
const LARGEST_FILE: usize = 1 << 20;

/// What the user says about a server.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Server {
    pub url: String,
    pub ca_file: Option<PathBuf>,
    pub headers_file: Option<PathBuf>,
    pub token_file: Option<PathBuf>,
}

pub struct Endpoint {
    server: Server,
    url: Url,
    client: Client,
}

impl Endpoint {
    /// Checks the address and the files, and contacts nothing.
    pub fn new(server: &Server, route: &str) -> Result<Self> {
        let url = Url::parse(&server.url).ok().filter(|it| matches!(it.scheme(), "http" | "https"));
        let mut url = url.context("the address must be a URL such as http://localhost:4318")?;
        let base = url.path().trim_end_matches('/');
        url.set_path(&format!("{}{route}", base.strip_suffix(route).unwrap_or(base)));
        // A redirect can turn a POST into a GET, whose success would pass for a delivery.
        let mut builder = net::http_builder(TIMEOUT).redirect(redirect::Policy::none());
        if let Some(path) = &server.ca_file {
            let certificates = Certificate::from_pem_bundle(read(path)?.as_bytes());
            let certificates = certificates.ok().filter(|all| !all.is_empty());
            let missing = || format!("{} holds no PEM certificate", path.display());
            builder = builder.tls_certs_only(certificates.with_context(missing)?);
        }
        let client = builder.build().context("cannot set up TLS; check the CA certificates")?;
        headers(server)?;
        Ok(Self { server: server.clone(), url, client })
    }

    /// The URL without the parts that may be secret.
    pub fn address(&self) -> String {
        self.url.origin().ascii_serialization() + self.url.path()
    }

    /// The files are read anew each time, because tokens are rotated.
    pub fn post(&self) -> Result<RequestBuilder> {
        Ok(self.client.post(self.url.clone()).headers(headers(&self.server)?).timeout(TIMEOUT))
    }

    /// Differs between addresses and tenants, but not between one password and the next.
    pub fn key(&self) -> Result<String> {
        let tenant = headers(&self.server)?.remove("x-scope-orgid");
        let parts = (self.address(), self.url.username(), self.url.query().unwrap_or_default());
        let mut hash = Sha256::new_with_prefix(format!("{}\n{}\n{}\n", parts.0, parts.1, parts.2));
        tenant.inspect(|tenant| hash.update(tenant));
        Ok(hex::encode(&hash.finalize()[..8]))
    }
}

/// No message quotes a line, which may hold a secret.
fn headers(server: &Server) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    if let Some(path) = &server.headers_file {
        for (number, line) in (1..).zip(read(path)?.lines().map(str::trim)) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let header = line.split_once([':', '=']).and_then(|(name, value)| {
                Some((HeaderName::try_from(name.trim()).ok()?, secret(value.trim())?))
            });
            let wrong = || format!("{}, line {number}: expected `Name: value`", path.display());
            let (name, value) = header.with_context(wrong)?;
            headers.try_append(name, value).with_context(wrong)?;
        }
    }
    if let Some(path) = &server.token_file {
        let (text, shown) = (read(path)?, path.display());
        let ([token] | ["Bearer", token]) = Vec::from_iter(text.split_whitespace())[..] else {
            bail!("{shown} must hold one token and nothing else");
        };
        let value = secret(&format!("Bearer {token}"));
        headers.insert(AUTHORIZATION, value.with_context(|| format!("{shown} is not a token"))?);
    }
    Ok(headers)
}

fn secret(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

fn read(path: &Path) -> Result<String> {
    let read = || crate::small_file::text(File::open(path)?, LARGEST_FILE);
    read().with_context(|| format!("cannot read {}", path.display()))
}
