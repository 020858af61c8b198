//! A folder of bounded size that only its owner can write to.
//!
//! An entry is named by its key, and starts with a hash of its key and its contents. So one that is
//! damaged, cut short or renamed is simply not there.

use std::fs::{DirBuilder, File};
use std::io::{self, BufWriter, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::Path;

use blake3::{Hash, Hasher, OUT_LEN, keyed_hash};
use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags, Stat};
use rustix::process::geteuid;

const MAX_ENTRY: u64 = 32 << 20;
/// A file takes whole blocks of about this size.
const DISK_BLOCK: u64 = 4096;
/// The file that counts the bytes written since the last trim, so that few runs list the folder.
const WRITTEN: &str = "written";
/// A trim frees one part in this many of the limit.
const SLACK: u64 = 4;
const NEW: &str = ".new";

pub struct Folder {
    handle: OwnedFd,
    limit: u64,
}

/// Writes the contents, after the room for their hash.
struct Entry {
    file: File,
    hasher: Hasher,
}

impl Write for Entry {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write_all_at(bytes, OUT_LEN as u64 + self.hasher.count())?;
        self.hasher.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn is_own(found: &Stat) -> bool {
    found.st_uid == geteuid().as_raw() && found.st_mode & 0o022 == 0
}

impl Folder {
    pub fn open(path: &Path, limit: u64) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        let handle = fs::open(path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        match is_own(&fs::fstat(&handle)?) {
            true => Ok(Self { handle, limit }),
            false => Err(io::Error::other("another user can write to it")),
        }
    }

    fn file(&self, name: &str, flags: OFlags) -> io::Result<File> {
        let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Ok(fs::openat(&self.handle, name, flags, Mode::from(0o600))?.into())
    }

    pub fn read(&self, key: Hash) -> Option<Vec<u8>> {
        let mut file = self.file(&key.to_hex(), OFlags::RDONLY).ok()?;
        let found = fs::fstat(&file).ok().filter(is_own)?;
        let size = Some(found.st_size as u64).filter(|&size| size <= MAX_ENTRY)?;
        let (mut hash, mut bytes) = ([0; OUT_LEN], vec![0; (size as usize).checked_sub(OUT_LEN)?]);
        file.read_exact(&mut hash).and_then(|()| file.read_exact(&mut bytes)).ok()?;
        (keyed_hash(key.as_bytes(), &bytes) == hash).then_some(bytes)
    }

    pub fn write(&self, key: Hash, bytes: &[u8]) -> io::Result<()> {
        self.write_with(key, |entry| entry.write_all(bytes))
    }

    pub fn write_with(
        &self,
        key: Hash,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        // Two writers may mix their bytes here, which the hash shows.
        let (name, new) = (key.to_hex(), format!("{key}{NEW}"));
        let file = self.file(&new, OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC)?;
        let mut entry = BufWriter::new(Entry { file, hasher: Hasher::new_keyed(key.as_bytes()) });
        let written = fill(&mut entry).and_then(|()| {
            let Entry { file, hasher } = entry.into_inner()?;
            let size = (OUT_LEN as u64 + hasher.count()).next_multiple_of(DISK_BLOCK);
            if size > MAX_ENTRY.min(self.limit / SLACK) {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            file.write_all_at(hasher.finalize().as_bytes(), 0)?;
            self.make_room(size)?;
            Ok(fs::renameat(&self.handle, &new, &self.handle, &*name)?)
        });
        written.inspect_err(|_| _ = fs::unlinkat(&self.handle, &new, AtFlags::empty()))
    }

    fn make_room(&self, size: u64) -> io::Result<()> {
        let (counter, mut bytes) = (self.file(WRITTEN, OFlags::RDWR | OFlags::CREATE)?, [0; 8]);
        let known =
            counter.read_exact_at(&mut bytes, 0).map_or(u64::MAX, |()| u64::from_le_bytes(bytes));
        let mut written = known.saturating_add(size);
        if written > self.limit / SLACK {
            self.trim(self.limit - self.limit / SLACK)?;
            written = size;
        }
        counter.write_all_at(&written.to_le_bytes(), 0)
    }

    /// Removes the entries that were used longest ago, and nothing that is not an entry.
    fn trim(&self, mut room: u64) -> io::Result<()> {
        let mut entries = Vec::new();
        for entry in Dir::read_from(&self.handle)? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            if Hash::from_hex(name.trim_end_matches(NEW)).is_ok()
                && let Ok(it) = fs::statat(&self.handle, &name, AtFlags::SYMLINK_NOFOLLOW)
                && FileType::from_raw_mode(it.st_mode).is_file()
            {
                let used = (it.st_atime, it.st_atime_nsec).max((it.st_mtime, it.st_mtime_nsec));
                entries.push((used, (it.st_size as u64).next_multiple_of(DISK_BLOCK), name));
            }
        }
        entries.sort_unstable();
        for (_, size, name) in entries.into_iter().rev() {
            if size > room {
                let _ = fs::unlinkat(&self.handle, &name, AtFlags::empty());
            }
            room = room.saturating_sub(size);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::PermissionsExt;

    use blake3::hash;

    use super::*;

    #[test]
    fn an_entry_that_is_damaged_cut_renamed_or_open_to_others_is_not_there() {
        let home = tempfile::tempdir().unwrap();
        let folder = Folder::open(home.path(), 1 << 20).unwrap();
        let [key, other] = [hash(b"a"), hash(b"b")];
        let [path, other_path] = [key, other].map(|key| home.path().join(key.to_string()));
        folder.write(other, b"rules").unwrap();
        let spoilers: [&dyn Fn(); 7] = [
            &|| File::options().write(true).open(&path).unwrap().write_all_at(b"R", 32).unwrap(),
            &|| File::options().write(true).open(&path).unwrap().set_len(36).unwrap(),
            &|| fs::write(&path, "").unwrap(),
            &|| _ = fs::copy(&other_path, &path).unwrap(),
            &|| fs::set_permissions(&path, Permissions::from_mode(0o666)).unwrap(),
            &|| {
                fs::rename(&path, &other_path).unwrap();
                std::os::unix::fs::symlink(&other_path, &path).unwrap();
            },
            &|| {
                fs::remove_file(&path).unwrap();
                rustix::fs::mkfifoat(rustix::fs::CWD, &path, Mode::RWXU).unwrap();
            },
        ];
        for (number, spoil) in spoilers.iter().enumerate() {
            folder.write(key, b"rules").unwrap();
            assert_eq!(folder.read(key).unwrap(), b"rules", "before {number}");
            spoil();
            assert_eq!(folder.read(key), None, "after {number}");
        }
        fs::set_permissions(home.path(), Permissions::from_mode(0o770)).unwrap();
        assert!(Folder::open(home.path(), 1 << 20).is_err());
    }

    #[test]
    fn it_stays_within_its_limit_from_run_to_run_and_spares_other_files() {
        const LIMIT: u64 = 1 << 20;
        let home = tempfile::tempdir().unwrap();
        fs::write(home.path().join("notes"), "").unwrap();
        let mut total = 0;
        for number in 0..=u8::MAX {
            let folder = Folder::open(home.path(), LIMIT).unwrap();
            folder.write(hash(&[number]), &[number; 20_000]).unwrap();
            assert!(folder.read(hash(&[number])).is_some());
            let files = fs::read_dir(home.path()).unwrap();
            total = files.map(|file| file.unwrap().metadata().unwrap().len()).sum();
            assert!(total <= LIMIT, "{total}");
        }
        assert!(total > LIMIT / 2 && home.path().join("notes").exists());
    }
}
