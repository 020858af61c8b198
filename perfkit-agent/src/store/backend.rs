//! Where a store's files go.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::formats::OutputFile;
use crate::sys::sudo::{Give, create_folder};

/// Names are `date=…/FILE`. Every call ends within a bounded time.
pub trait StoreBackend: Send {
    /// The file appears whole or not at all, replaces one of the same name, and then lasts.
    fn put(&mut self, name: &str, content: &[u8]) -> Result<()>;

    /// The name and the size of each file, of any day, whose own name starts with `prefix`.
    fn list(&mut self, prefix: &str) -> Result<Vec<(String, u64)>>;

    fn remove(&mut self, name: &str) -> Result<()>;
}

/// A store in the file system.
pub struct Folder(pub PathBuf);

/// Profiles show what every user runs, so only the owner and the group may read them.
const FOLDER_MODE: u32 = 0o770;

impl Folder {
    /// Creates it, unless it exists.
    pub fn open(path: &Path) -> io::Result<Self> {
        create_folder(path, FOLDER_MODE, Give::Always)?;
        path.canonicalize().map(Self)
    }
}

impl StoreBackend for Folder {
    fn put(&mut self, name: &str, content: &[u8]) -> Result<()> {
        let path = self.0.join(name);
        let day = path.parent().unwrap_or(&self.0);
        create_folder(day, FOLDER_MODE, Give::Always)
            .with_context(|| format!("cannot create {}", day.display()))?;
        let mut file = OutputFile::create(&path)?;
        file.close_to_others();
        file.write_all(content)?;
        file.commit()?;
        for folder in [day, &self.0] {
            // Some file systems cannot sync a folder, and the file is there all the same.
            let _ = File::open(folder).and_then(|folder| folder.sync_all());
        }
        Ok(())
    }

    fn list(&mut self, prefix: &str) -> Result<Vec<(String, u64)>> {
        let named = |entry: fs::DirEntry| Some((entry.file_name().into_string().ok()?, entry));
        let mut files = Vec::new();
        let days = fs::read_dir(&self.0)?.flatten().filter_map(named);
        for (day, folder) in days.filter(|(day, _)| day.starts_with("date=")) {
            let all = fs::read_dir(folder.path()).into_iter().flatten().flatten().filter_map(named);
            for (name, file) in all.filter(|(name, _)| name.starts_with(prefix)) {
                files.push((format!("{day}/{name}"), file.metadata()?.len()));
            }
        }
        Ok(files)
    }

    fn remove(&mut self, name: &str) -> Result<()> {
        let path = self.0.join(name);
        fs::remove_file(&path).with_context(|| format!("cannot delete {}", path.display()))?;
        // This fails unless the day is now empty.
        let _ = path.parent().map(fs::remove_dir);
        Ok(())
    }
}
