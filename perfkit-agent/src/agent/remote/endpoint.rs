//! A server's address, and the certificates and headers that it takes to talk to it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use reqwest::header::{AUTHORIZATION, HeaderMap};
use reqwest::{Certificate, Client, Identity, RequestBuilder, Url, redirect};
use sha2::{Digest, Sha256};

use crate::net;
use crate::net::headers::{read, secret};

const TIMEOUT: Duration = Duration::from_secs(30);
const KEEP_ALIVE: Duration = Duration::from_secs(300);

/// What the user says about a server.
#[derive(Clone, Default)]
pub struct Server {
    pub url: String,
    /// Whether `url` has the route already.
    pub is_whole_url: bool,
    pub is_grpc: bool,
    pub is_uncompressed: bool,
    pub timeout: Option<Duration>,
    pub ca_file: Option<PathBuf>,
    /// The files of the client's own certificate and key.
    pub identity: Option<[PathBuf; 2]>,
    /// The files' headers replace these.
    pub headers: HeaderMap,
    pub headers_file: Option<PathBuf>,
    pub token_file: Option<PathBuf>,
}

pub struct Endpoint {
    pub server: Server,
    url: Url,
    client: Client,
}

impl Endpoint {
    /// Checks the address and the files, and contacts nothing.
    pub fn new(server: &Server, route: &str) -> Result<Self> {
        let url = Url::parse(&server.url).ok().filter(|it| matches!(it.scheme(), "http" | "https"));
        let mut url = url.context("the address must be a URL such as http://localhost:4318")?;
        let base = url.path().trim_end_matches('/');
        if server.is_grpc {
            url.set_path(route);
        } else if !server.is_whole_url {
            url.set_path(&format!("{}{route}", base.strip_suffix(route).unwrap_or(base)));
        }
        net::choose_cryptography();
        // A redirect can turn a POST into a GET, whose success would pass for a delivery.
        let mut builder = Client::builder().redirect(redirect::Policy::none());
        builder = builder.user_agent(net::USER_AGENT).timeout(server.timeout.unwrap_or(TIMEOUT));
        builder = match server.is_grpc {
            // Pings find a connection that has died silently. gRPC servers allow one in five minutes.
            true => builder.http2_prior_knowledge().http2_keep_alive_interval(KEEP_ALIVE),
            false => builder.http1_only(),
        };
        if let Some(path) = &server.ca_file {
            let certificates = Certificate::from_pem_bundle(read(path)?.as_bytes());
            let certificates = certificates.ok().filter(|all| !all.is_empty());
            let missing = || format!("{} holds no PEM certificate", path.display());
            builder = builder.tls_certs_only(certificates.with_context(missing)?);
        } else if net::can_do_without_certificates(url.as_str()) {
            builder = builder.tls_certs_only([]);
        }
        if let Some([certificate, key]) = &server.identity {
            let pem = format!("{}\n{}", read(certificate)?, read(key)?);
            let (certificate, key) = (certificate.display(), key.display());
            let wrong =
                || format!("{certificate} and {key} must hold a PEM certificate and its key");
            builder = builder.identity(Identity::from_pem(pem.as_bytes()).with_context(wrong)?);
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
        Ok(self.client.post(self.url.clone()).headers(headers(&self.server)?))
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

fn headers(server: &Server) -> Result<HeaderMap> {
    let mut headers = server.headers.clone();
    if let Some(path) = &server.headers_file {
        headers.extend(net::headers::from_file(path)?);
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
