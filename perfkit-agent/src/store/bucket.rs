//! A blocking client for the files under one prefix of an S3 bucket.

use std::ops::Range;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use bytes::Bytes;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::client::HttpError;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;
use object_store::{ListResult, ObjectStoreExt, RetryConfig};
use reqwest::Url;
use tokio::runtime::{self, Runtime};

/// No try starts later than this. One takes at most `AWS_TIMEOUT`, which is 30 s unless set.
const RETRY_FOR: Duration = Duration::from_secs(10);
const KEYS: &str = "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";

/// Threads may share it. Its requests must stay off the async runtime.
pub struct Bucket {
    client: AmazonS3,
    runtime: &'static Runtime,
    name: String,
    /// Empty, or with a slash at its end.
    prefix: String,
    server: String,
}

impl Bucket {
    /// Takes `s3://bucket/prefix` and the `AWS_*` variables, and contacts nothing.
    pub fn open(url: &str) -> Result<Self> {
        let (name, prefix) = split(url)?;
        // Not every server has the call that deletes in bulk.
        let builder =
            AmazonS3Builder::from_env().with_bucket_name(name).with_disable_bulk_delete(true);
        // The client panics on what does not fit in a header.
        for key in [Key::AccessKeyId, Key::Token, Key::Region] {
            let value = builder.get_config_value(&key).unwrap_or_default();
            let is_plain = value.bytes().all(|byte| byte.is_ascii_graphic());
            ensure!(is_plain, "{} has a space or a stray character", key.as_ref().to_uppercase());
        }
        let endpoint = [Key::S3Endpoint, Key::Endpoint].map(|key| builder.get_config_value(&key));
        let server = match endpoint.into_iter().flatten().next() {
            Some(endpoint) => checked(&endpoint)?,
            None => "AWS".into(),
        };
        let retry = RetryConfig { max_retries: 5, retry_timeout: RETRY_FOR, ..Default::default() };
        let mut builder = builder.with_allow_http(server.starts_with("http:")).with_retry(retry);
        if crate::net::can_do_without_certificates(&server) {
            let key = Key::Client(object_store::ClientConfigKey::NoSystemCertificates);
            builder = builder.with_config(key, "true");
        }
        crate::net::choose_cryptography();
        let unusable = |error| anyhow!("bad AWS_* settings, or no CA certificates: {error}");
        let client = builder.build().map_err(unusable)?;
        Ok(Self { client, runtime: runtime()?, name: name.into(), prefix, server })
    }

    /// Tells this place from every other, and holds no secret.
    pub fn address(&self) -> String {
        format!("s3://{}/{} at {}", self.name, self.prefix, self.server)
    }

    /// The folders right under the prefix.
    pub fn folders(&self) -> Result<Vec<String>> {
        let folders = self.pages("", Some("/"))?.into_iter().flat_map(|page| page.common_prefixes);
        Ok(folders.filter_map(|path| self.relative(&path)).collect())
    }

    /// The name, relative to the prefix, and the size of each file whose name starts so.
    pub fn list_starting(&self, start: &str) -> Result<Vec<(String, u64)>> {
        let files = self.pages(start, None)?.into_iter().flat_map(|page| page.objects);
        Ok(files.filter_map(|file| Some((self.relative(&file.location)?, file.size))).collect())
    }

    /// The same for a folder, at any depth, or with `""` for all.
    pub fn list(&self, folder: &str) -> Result<Vec<(String, u64)>> {
        self.list_starting(format!("{}/", folder.trim_end_matches('/')).trim_start_matches('/'))
    }

    /// Nothing, if the file has gone.
    pub fn get(&self, name: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        match self.runtime.block_on(self.client.get_range(&self.path(name)?, range)) {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            outcome => outcome.map(Some).map_err(|error| self.explain("read", name, error)),
        }
    }

    /// The file appears whole or not at all, and replaces one of the same name.
    pub fn put(&self, name: &str, content: Bytes) -> Result<()> {
        let outcome = self.runtime.block_on(self.client.put(&self.path(name)?, content.into()));
        outcome.map(drop).map_err(|error| self.explain("write", name, error))
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        match self.runtime.block_on(self.client.delete(&self.path(name)?)) {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            outcome => outcome.map_err(|error| self.explain("delete", name, error)),
        }
    }

    fn pages(&self, start: &str, delimiter: Option<&'static str>) -> Result<Vec<ListResult>> {
        let (whole, mut pages) = (format!("{}{start}", self.prefix), Vec::new());
        let mut options =
            PaginatedListOptions { delimiter: delimiter.map(Into::into), ..Default::default() };
        loop {
            let page = self.client.list_paginated(Some(&whole), options.clone());
            let page = self.runtime.block_on(page).map_err(|it| self.explain("list", start, it))?;
            pages.push(page.result);
            let Some(token) = page.page_token else { return Ok(pages) };
            let is_new = options.page_token.replace(token.clone()) != Some(token);
            ensure!(is_new, "the list of {} never ends", self.address());
        }
    }

    fn path(&self, name: &str) -> Result<Path> {
        Ok(Path::parse(format!("{}{name}", self.prefix))?)
    }

    fn relative(&self, path: &Path) -> Option<String> {
        path.as_ref().strip_prefix(&self.prefix).map(String::from)
    }

    /// The client keeps S3's error code only as text.
    fn explain(&self, verb: &str, name: &str, error: object_store::Error) -> Error {
        let (Self { name: bucket, prefix, server, .. }, error) = (self, Error::new(error));
        let (text, root) = (error.to_string(), error.root_cause().to_string());
        let element = |tag: &str| Some(text.split_once(&format!("<{tag}>"))?.1.split_once('<')?.0);
        let cause = match element("Code") {
            Some("NoSuchBucket") => {
                format!("there is no bucket {bucket} at {server}; create it, or check the name")
            }
            Some(code @ ("InvalidAccessKeyId" | "SignatureDoesNotMatch" | "ExpiredToken")) => {
                format!("{server} refuses the credentials ({code}); {KEYS}")
            }
            Some("AccessDenied") => {
                format!("{server} denies these credentials access; {KEYS}, and their rights")
            }
            Some(code) => format!("{server} says {code}: {}", element("Message").unwrap_or("")),
            None if text.contains("/latest/api/token") => {
                format!("there are no credentials, and the machine has no role; {KEYS}")
            }
            None if error.chain().any(|cause| cause.is::<HttpError>()) => {
                format!("cannot reach {server}: {root}; check AWS_ENDPOINT_URL and AWS_REGION")
            }
            None => format!("{server}: {root:.300}"),
        };
        anyhow!(
            "cannot {verb} s3://{bucket}/{prefix}{name}: {}",
            cause.replace(char::is_control, " ")
        )
    }
}

/// It is never dropped, which would wait for name lookups, and panic within another runtime.
fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> =
        LazyLock::new(|| runtime::Builder::new_current_thread().enable_all().build());
    RUNTIME.as_ref().context("cannot start the S3 client")
}

/// The bucket, and the prefix as `Bucket` keeps it.
fn split(url: &str) -> Result<(&str, String)> {
    let wrong = || format!("{url} is not of the form s3://bucket/prefix");
    let rest = url.strip_prefix("s3://").with_context(wrong)?;
    let (name, prefix) = rest.split_once('/').unwrap_or((rest, ""));
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-._".contains(letter);
    ensure!(name.starts_with(char::is_alphanumeric) && name.chars().all(is_plain), wrong());
    let prefix = Path::parse(prefix).with_context(wrong)?;
    Ok((name, prefix.parts().map(|part| format!("{}/", part.as_ref())).collect()))
}

/// The endpoint without the parts that may be secret.
fn checked(endpoint: &str) -> Result<String> {
    let url = Url::parse(endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let Some(url) = url.filter(|_| endpoint.bytes().all(|byte| byte.is_ascii_graphic())) else {
        bail!("AWS_ENDPOINT_URL must be a URL such as http://localhost:8333");
    };
    Ok(url.origin().ascii_serialization() + url.path().trim_end_matches('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_a_bucket_and_a_prefix() {
        for (url, prefix) in [("s3://b", ""), ("s3://b/", ""), ("s3://b/é f/g/", "é f/g/")] {
            assert_eq!(split(url).unwrap(), ("b", prefix.into()));
        }
        for url in ["s3://", "s3:///a", "gs://b", "s3://../a", "s3://b/../c", "s3://k:s@b/c"] {
            assert!(split(url).is_err(), "{url}");
        }
    }
}
