//! The HTTP client that all of perfkit uses.

pub mod headers;
pub mod trino;

use std::time::Duration;

use reqwest::blocking::{Client, ClientBuilder};

pub const USER_AGENT: &str = concat!("perfkit/", env!("CARGO_PKG_VERSION"));

/// `timeout` bounds the wait for a response, and then for each piece of its body. The client trusts
/// the system's certificates, honours the proxy variables, and must stay off the async runtime.
pub fn http_builder(url: &str, timeout: Duration) -> ClientBuilder {
    choose_cryptography();
    let builder = Client::builder().user_agent(USER_AGENT).http1_only().timeout(timeout);
    if can_do_without_certificates(url) { builder.tls_certs_only([]) } else { builder }
}

/// On a system without certificates, a client for plain HTTP must be told not to ask for them.
/// Elsewhere it keeps them, since a proxy may use TLS.
pub fn can_do_without_certificates(url: &str) -> bool {
    url.starts_with("http:") && rustls_native_certs::load_native_certs().certs.is_empty()
}

pub fn choose_cryptography() {
    // This fails only if it has been done before.
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds far faster")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}
