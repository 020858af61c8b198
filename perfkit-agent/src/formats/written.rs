//! What a writer leaves in its file, and what a reader finds in one, for tests.

use anyhow::Result;

use super::{Outputs, WriteOptions};
use crate::profile::Profile;

/// The bytes of a file called `name` after `batches` went into it.
pub fn bytes(name: &str, options: &WriteOptions, batches: &[Profile]) -> Result<Vec<u8>> {
    let folder = tempfile::tempdir()?;
    let paths = [folder.path().join(name)];
    let mut outputs = Outputs::create(&paths, None, options)?;
    batches.iter().try_for_each(|batch| outputs.write(batch))?;
    outputs.finish()?;
    Ok(std::fs::read(&paths[0])?)
}

pub fn text(name: &str, options: &WriteOptions, batches: &[Profile]) -> String {
    String::from_utf8(bytes(name, options, batches).unwrap()).unwrap()
}

pub fn read(bytes: &[u8]) -> Result<Vec<Profile>> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, bytes)?;
    let mut batches = Vec::new();
    super::read(file.path(), &mut |batch| {
        batches.push(batch);
        Ok(())
    })?;
    Ok(batches)
}
