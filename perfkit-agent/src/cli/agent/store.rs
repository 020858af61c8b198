//! The flags of the sink that keeps Parquet files.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use crate::cli::time;
use crate::stream::store::{Folder, Limits, Store};
use crate::stream::{Health, NamedSink};

#[derive(clap::Args)]
pub struct StoreArgs {
    /// Keep Parquet files in this folder
    #[arg(long, value_name = "DIR")]
    store: Option<PathBuf>,

    /// End a file of the store at each multiple of this time
    #[arg(long, value_name = "TIME", value_parser = time::with_unit, default_value = "10m")]
    store_file_time: Duration,

    /// End a file of the store when this many MiB wait for it
    #[arg(long, value_name = "N", default_value_t = 16)]
    store_file_mib: u32,

    /// Delete this host's files from the store at this age
    #[arg(long, value_name = "TIME", value_parser = time::with_unit, default_value = "30d")]
    store_max_age: Duration,

    /// Delete this host's oldest files from the store beyond this many MiB
    #[arg(long, value_name = "N", default_value_t = 10_240)]
    store_max_mib: u32,
}

impl StoreArgs {
    pub fn is_used(&self) -> bool {
        self.store.is_some()
    }

    pub fn check(&self) -> Result<()> {
        let is_url = self.store.as_ref().is_some_and(|it| it.to_string_lossy().contains("://"));
        ensure!(!is_url, "--store takes a folder, not a URL");
        for (flag, is_zero) in [
            ("file-time", self.store_file_time.is_zero()),
            ("file-mib", self.store_file_mib == 0),
            ("max-age", self.store_max_age.is_zero()),
            ("max-mib", self.store_max_mib == 0),
        ] {
            ensure!(!is_zero, "--store-{flag} must be above 0; for no limit, give a large value");
        }
        Ok(())
    }

    /// `spools` is the folder that `--spool` names.
    pub fn open(
        &self,
        spools: Option<&Path>,
        spool_size: u64,
        health: &Health,
    ) -> Result<Option<NamedSink>> {
        let Some(given) = &self.store else { return Ok(None) };
        let folder = fs::create_dir_all(given).and_then(|()| given.canonicalize());
        let folder = folder.with_context(|| format!("cannot use --store {}", given.display()))?;
        let key = hex::encode(&Sha256::digest(folder.as_os_str().as_encoded_bytes())[..8]);
        let spool = spools.map_or(folder.join(".spool"), |it| it.join(format!("store-{key}")));
        let limits = Limits {
            file_time: self.store_file_time,
            file_size: u64::from(self.store_file_mib) << 20,
            max_age: self.store_max_age,
            max_size: u64::from(self.store_max_mib) << 20,
            spool_size,
        };
        let store = Store::open(Box::new(Folder(folder)), &spool, limits, health.sink("store"))?;
        Ok(Some(("store".into(), Box::new(store))))
    }
}
