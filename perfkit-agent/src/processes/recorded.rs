//! Finds the binaries of a recording on this machine. One that is not provably the same is not used.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, open};

use crate::binaries::mappings::{MappedFile, VDSO, vdso};
use crate::binaries::{Binary, NAME_ONLY, regular};
use crate::profile::Map;
use crate::sys::inode_generation;

const MAX_LISTED: usize = 3;

/// What a recording says of its machine's files.
#[derive(Default)]
pub struct RecordedFiles {
    /// When the recording was last written to, in seconds and nanoseconds, if it is a file.
    pub time: Option<(i64, i64)>,
    /// By path.
    pub build_ids: Map<String, Vec<u8>>,
    /// Whether its kernel has the release and the architecture of the running one, if it says.
    pub is_running_release: Option<bool>,
    /// What has no names here.
    pub unusable: BTreeSet<String>,
}

/// perf keeps 20 bytes of an id, and older releases pad a shorter one with zeros.
pub fn same_id(recorded: &[u8], found: &[u8]) -> bool {
    let rest = recorded.strip_prefix(&found[..found.len().min(20)]);
    !found.is_empty() && rest.is_some_and(|rest| rest.iter().all(|&byte| byte == 0))
}

impl RecordedFiles {
    pub fn build_id<'a>(&'a self, file: &'a MappedFile) -> &'a [u8] {
        match &*file.build_id {
            [] => self.build_ids.get(&*String::from_utf8_lossy(&file.path)).map_or(&[], |id| id),
            id => id,
        }
    }

    pub fn open(&mut self, mapped: &MappedFile) -> Binary {
        let path = String::from_utf8_lossy(&mapped.path).into_owned();
        self.find(mapped, &path).unwrap_or_else(|| {
            self.unusable.extend(path.starts_with('/').then(|| path.clone()));
            Binary::recorded(path, self.build_id(mapped).into())
        })
    }

    fn find(&self, mapped: &MappedFile, path: &str) -> Option<Binary> {
        let id = self.build_id(mapped);
        if id.is_empty() && path == VDSO {
            return (self.is_running_release == Some(true)).then(vdso);
        }
        let file = |path: &Path| regular(open(path, NAME_ONLY, Mode::empty()).ok()?, |_| true);
        let binary = |(file, metadata)| Binary::open(path.into(), file, &metadata);
        let Some((first, rest)) = id.split_at_checked(1) else {
            // perf lists build ids last, so a stream or a killed recording has none.
            let (&MappedFile { inode, generation, .. }, (file, found)) =
                (mapped, file(path.as_ref())?);
            // Not ctime, which also changes with a file's owner, mode and links.
            let changed = (found.mtime(), found.mtime_nsec());
            let same = found.ino() == inode
                && self.time.is_none_or(|recorded| changed <= recorded)
                && (generation == 0 || inode_generation(&file).is_none_or(|it| it == generation));
            return same.then(|| binary((file, found)));
        };
        let matches = |binary: &Binary| same_id(id, &binary.elf().build_id);
        let here = if path == VDSO { Some(vdso()) } else { file(path.as_ref()).map(binary) };
        here.filter(matches).or_else(|| {
            let home = || Some(std::env::home_dir()?.join(".debug"));
            let cache = std::env::var_os("PERF_BUILDID_DIR").map(PathBuf::from).or_else(home)?;
            let entry = cache.join(".build-id").join(hex::encode(first)).join(hex::encode(rest));
            let copies = [entry.join("elf"), entry.join("vdso"), entry];
            copies.iter().filter_map(|path| file(path).map(binary)).find(matches)
        })
    }

    pub fn warn(&self) {
        let listed =
            self.unusable.iter().take(MAX_LISTED).map(|path| path.escape_debug().to_string());
        let mut list = Vec::from_iter(listed).join(", ");
        if self.unusable.len() > MAX_LISTED {
            list += &format!(" and {} more", self.unusable.len() - MAX_LISTED);
        }
        if !list.is_empty() {
            log::warn!(
                "no names for {list}: missing here, or not the build that was recorded; convert \
                 the file where it was recorded, or unpack its `perf archive` in ~/.debug"
            );
        }
    }
}
