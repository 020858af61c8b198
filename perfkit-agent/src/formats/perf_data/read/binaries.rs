//! Finds the recorded binaries on this machine. One that is not provably the same is not used.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{Mode, open};

use super::description::Description;
use super::tasks::Image;
use crate::binaries::mappings::{VDSO, vdso};
use crate::binaries::{Binary, NAME_ONLY, regular};
use crate::profile::Map;
use crate::sys::inode_generation;

/// Well within the usual limit of 1,024 descriptors, which debug files share.
const MAX_OPEN: usize = 512;
const MAX_LISTED: usize = 3;

pub struct Binaries {
    /// By the index of the image.
    open: Map<usize, Option<Arc<Binary>>>,
    /// When the recording was last written to, in seconds and nanoseconds, if it is a file.
    recorded: Option<(i64, i64)>,
    unusable: BTreeSet<String>,
}

pub fn build_id<'a>(image: &'a Image, description: &'a Description) -> &'a [u8] {
    match &*image.build_id {
        [] => description.build_ids.get(&image.path).map_or(&[], |id| id),
        id => id,
    }
}

/// perf keeps 20 bytes of an id, and older releases pad a shorter one with zeros.
pub fn same_id(recorded: &[u8], found: &[u8]) -> bool {
    let rest = recorded.strip_prefix(&found[..found.len().min(20)]);
    !found.is_empty() && rest.is_some_and(|rest| rest.iter().all(|&byte| byte == 0))
}

impl Binaries {
    pub fn new(recorded: Option<(i64, i64)>) -> Self {
        Self { open: Map::default(), recorded, unusable: BTreeSet::new() }
    }

    pub fn get(&mut self, index: usize, image: &Image, about: &Description) -> Option<Arc<Binary>> {
        if let Some(binary) = self.open.get(&index) {
            return binary.clone();
        }
        if self.open.len() >= MAX_OPEN {
            self.open.clear();
        }
        let binary = self.find(image, about).map(Arc::new);
        if binary.is_none() && image.path.starts_with('/') {
            self.note_unusable(&image.path);
        }
        self.open.insert(index, binary.clone());
        binary
    }

    pub fn note_unusable(&mut self, path: &str) {
        self.unusable.insert(path.into());
    }

    fn find(&self, image: &Image, about: &Description) -> Option<Binary> {
        let id = build_id(image, about);
        if id.is_empty() && image.path == VDSO {
            return (about.is_of_running_release() == Some(true)).then(vdso);
        }
        let file = |path: &Path| regular(open(path, NAME_ONLY, Mode::empty()).ok()?, |_| true);
        let binary = |(file, metadata)| Binary::open(image.path.clone(), file, &metadata);
        let Some((first, rest)) = id.split_at_checked(1) else {
            // perf lists build ids last, so a stream or a killed recording has none.
            let ((inode, generation), (file, found)) = (image.inode?, file(image.path.as_ref())?);
            // Not ctime, which also changes with a file's owner, mode and links.
            let changed = (found.mtime(), found.mtime_nsec());
            let same = found.ino() == inode
                && self.recorded.is_none_or(|recorded| changed <= recorded)
                && (generation == 0 || inode_generation(&file).is_none_or(|it| it == generation));
            return same.then(|| binary((file, found)));
        };
        let matches = |binary: &Binary| same_id(id, &binary.elf().build_id);
        let here =
            if image.path == VDSO { Some(vdso()) } else { file(image.path.as_ref()).map(binary) };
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
