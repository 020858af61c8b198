//! Where a store's files are: under a folder, or in a bucket.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;

use crate::formats::parquet::{FOREIGN, Interruption, Ranges};
use crate::profile::Map;
use crate::store::Bucket;

pub enum StoreLocation {
    Folder(PathBuf),
    Bucket(Bucket),
}

pub struct Entry {
    /// Relative to the store.
    pub name: PathBuf,
    /// Known only in a bucket.
    size: u64,
}

impl Entry {
    /// A spool has a lock, and batches called `NUMBER-SAMPLES.batch`.
    pub fn is_of_spool(&self) -> bool {
        self.name.ends_with("lock")
            || self.name.extension().is_some_and(|it| it == "batch" || it == "lost")
    }
}

impl StoreLocation {
    /// `None` for what is not a store.
    pub fn of(path: &Path) -> Result<Option<Self>> {
        match path.to_str().filter(|url| url.starts_with("s3://")) {
            Some(url) => Ok(Some(Self::Bucket(Bucket::open(url)?))),
            None if crate::formats::perf_data::is_folder(path) => Ok(None),
            None => Ok((path != "-" && path.is_dir()).then(|| Self::Folder(path.into()))),
        }
    }

    /// The files in the order of their names, but for those in folders that `enters` refuses.
    pub fn list(&self, enters: &mut dyn FnMut(&str) -> bool) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        match self {
            Self::Folder(root) => walk(root, Path::new(""), enters, &mut entries)?,
            Self::Bucket(bucket) => {
                let all = bucket.folders()?;
                let wanted = Vec::from_iter(all.iter().map(String::as_str).filter(|it| enters(it)));
                for folder in if wanted.len() == all.len() { vec![""] } else { wanted } {
                    let files = bucket.list(folder)?.into_iter();
                    // Some clients mark a folder with an empty object.
                    let files =
                        files.filter(|(name, size)| *size > 0 || name.ends_with(".parquet"));
                    let files = files.filter(|it| !it.0.split('/').any(is_hidden));
                    entries.extend(files.map(|(name, size)| Entry { name: name.into(), size }));
                }
            }
        }
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    pub fn open<'a>(&'a self, entry: &'a Entry) -> Result<Box<dyn Ranges + 'a>> {
        match self {
            Self::Bucket(bucket) => {
                Ok(Box::new(Object { bucket, entry, fetched: RefCell::default() }))
            }
            Self::Folder(root) => {
                let path = root.join(&entry.name);
                let metadata = unless_expired(path.metadata())?.ok_or(Interruption::Expired)?;
                ensure!(metadata.is_file(), FOREIGN);
                Ok(Box::new(unless_expired(File::open(path))?.ok_or(Interruption::Expired)?))
            }
        }
    }
}

struct Object<'a> {
    bucket: &'a Bucket,
    entry: &'a Entry,
    /// What was fetched once can be read again after the object is deleted, as in an open file.
    fetched: RefCell<Map<Range<u64>, Bytes>>,
}

impl Ranges for Object<'_> {
    fn size(&self) -> Result<u64> {
        Ok(self.entry.size)
    }

    fn get(&self, range: Range<u64>) -> Result<Bytes> {
        if let Some(bytes) = self.fetched.borrow().get(&range) {
            return Ok(bytes.clone());
        }
        let bytes = self.bucket.get(&self.entry.name.to_string_lossy(), range.clone());
        let bytes = bytes.map_err(|error| Interruption::Unreachable(format!("{error:#}")))?;
        let bytes = bytes.ok_or(Interruption::Expired)?;
        self.fetched.borrow_mut().insert(range, bytes.clone());
        Ok(bytes)
    }
}

/// Hive and Trino skip the same names.
fn is_hidden(name: &str) -> bool {
    name.starts_with(['.', '_'])
}

fn walk(
    root: &Path,
    folder: &Path,
    enters: &mut dyn FnMut(&str) -> bool,
    found: &mut Vec<Entry>,
) -> Result<()> {
    let entries = unless_expired(fs::read_dir(root.join(folder)));
    for entry in entries.with_context(|| folder.display().to_string())?.into_iter().flatten() {
        let entry = entry?;
        let (last, name) = (entry.file_name(), folder.join(entry.file_name()));
        if is_hidden(&last.to_string_lossy()) {
            continue;
        }
        if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            found.push(Entry { name, size: 0 });
        } else if enters(&last.to_string_lossy()) {
            walk(root, &name, enters, found)?;
        }
    }
    Ok(())
}

/// An agent may delete a file or a day at any moment.
fn unless_expired<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}
