//! Reads every file under a folder, as a table's engine would.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::formats::input::Each;

pub fn read_folder(folder: &Path, each: Each<'_>) -> Result<()> {
    let mut paths = Vec::new();
    list(folder, &mut paths)?;
    ensure!(
        !paths.is_empty(),
        "it is a folder with no Parquet files; an agent writes its first when it rolls over or stops"
    );
    paths.sort();
    for path in paths {
        let mut each_failed = false;
        let outcome =
            read_file(&path, &mut |batch| each(batch).inspect_err(|_| each_failed = true));
        if each_failed {
            return outcome;
        }
        outcome
            .with_context(|| path.strip_prefix(folder).unwrap_or(&path).display().to_string())?;
    }
    Ok(())
}

fn read_file(path: &Path, each: Each<'_>) -> Result<()> {
    let Some(metadata) = unless_expired(path.metadata())? else { return Ok(()) };
    ensure!(metadata.is_file(), "it is not a Parquet file; move it out of the folder");
    let Some(file) = unless_expired(File::open(path))? else { return Ok(()) };
    let mut head = [0; 4];
    std::os::unix::fs::FileExt::read_at(&file, &mut head, 0)?;
    ensure!(head == super::MAGIC, "it is not a Parquet file; move it out of the folder");
    super::read(file, each)
}

fn list(folder: &Path, paths: &mut Vec<PathBuf>) -> Result<()> {
    let entries = unless_expired(fs::read_dir(folder));
    for entry in entries.with_context(|| folder.display().to_string())?.into_iter().flatten() {
        let entry = entry?;
        // Hive and Trino skip the same names.
        if matches!(entry.file_name().as_encoded_bytes(), [b'.' | b'_', ..]) {
            continue;
        }
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            list(&entry.path(), paths)?;
        } else {
            paths.push(entry.path());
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
