//! The HTTP client that all of perfkit uses.

pub mod headers;
pub mod trino;

use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::blocking::{Client, ClientBuilder};

pub const USER_AGENT: &str = concat!("perfkit/", env!("CARGO_PKG_VERSION"));

/// `timeout` bounds the wait for a response, and then for each piece of its body. The client trusts
/// the system's certificates, honours the proxy variables, and must stay off the async runtime.
pub fn http_client(timeout: Duration) -> Result<Client> {
    http_builder(timeout).build().context("cannot set up HTTP; is ca-certificates installed?")
}

/// The same client, for callers that have more to set.
pub fn http_builder(timeout: Duration) -> ClientBuilder {
    choose_cryptography();
    Client::builder().user_agent(USER_AGENT).http1_only().timeout(timeout)
}

pub fn choose_cryptography() {
    // This fails only if it has been done before.
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds far faster")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}
