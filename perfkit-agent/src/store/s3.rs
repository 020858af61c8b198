//! A store in an S3 bucket.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use bytes::Bytes;

use super::StoreBackend;
use crate::store::Bucket;

/// A listing costs a request for each day, and only this agent changes its host's files.
const LIST_EVERY: Duration = Duration::from_secs(86_400);

pub struct S3 {
    bucket: Bucket,
    /// The prefix that was last listed, and when.
    listed: Option<(String, Instant)>,
    /// That listing, with the changes since.
    sizes: BTreeMap<String, u64>,
}

impl S3 {
    pub fn new(bucket: Bucket) -> Self {
        Self { bucket, listed: None, sizes: BTreeMap::new() }
    }
}

impl StoreBackend for S3 {
    fn put(&mut self, name: &str, content: &[u8]) -> Result<()> {
        self.bucket.put(name, Bytes::copy_from_slice(content))?;
        if self.listed.as_ref().is_some_and(|(prefix, _)| name.contains(&format!("/{prefix}"))) {
            self.sizes.insert(name.into(), content.len() as u64);
        }
        Ok(())
    }

    fn list(&mut self, prefix: &str) -> Result<Vec<(String, u64)>> {
        let is_fresh = |(old, at): &(String, Instant)| old == prefix && at.elapsed() < LIST_EVERY;
        if !self.listed.as_ref().is_some_and(is_fresh) {
            let mut sizes = BTreeMap::new();
            for day in self.bucket.folders()?.iter().filter(|day| day.starts_with("date=")) {
                sizes.extend(self.bucket.list_starting(&format!("{day}/{prefix}"))?);
            }
            (self.listed, self.sizes) = (Some((prefix.into(), Instant::now())), sizes);
        }
        Ok(self.sizes.clone().into_iter().collect())
    }

    fn remove(&mut self, name: &str) -> Result<()> {
        self.bucket.remove(name)?;
        self.sizes.remove(name);
        Ok(())
    }
}
