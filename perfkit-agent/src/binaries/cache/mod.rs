//! What one run has found out about binaries, kept on disk for the next.
//!
//! Nothing here fails: an entry that cannot be read or written is made again when it is needed.

mod folder;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Duration;
use std::{env, fs, thread};

use rustix::process::geteuid;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Version;
use super::access::Stat;
use folder::Folder;

const SIZE_VARIABLE: &str = "PERFKIT_CACHE_MB";
const DEFAULT_MB: u64 = 256;
/// Entries that wait to be written. Any more are not kept.
const QUEUE: usize = 256;
const FLUSH_WAIT: Duration = Duration::from_secs(1);

struct Cache {
    folder: Folder,
    /// What tells this build from others, whose parsers may give other answers.
    build: Version,
}

static CACHE: LazyLock<Option<Cache>> = LazyLock::new(Cache::open);

/// The thread that writes entries, since a write may wait for the disk.
struct Writer {
    entries: SyncSender<(Key, Vec<u8>)>,
    /// Closed when the thread has ended.
    ended: Receiver<()>,
}

static WRITER: Mutex<Option<Writer>> = Mutex::new(None);

impl Cache {
    fn open() -> Option<Self> {
        let megabytes = env::var(SIZE_VARIABLE).map_or(DEFAULT_MB, |text| {
            text.parse().unwrap_or_else(|_| {
                log::warn!("{SIZE_VARIABLE} must be a whole number; using {DEFAULT_MB}");
                DEFAULT_MB
            })
        });
        if megabytes == 0 || cfg!(any(test, feature = "fuzz")) {
            return None;
        }
        let build = Stat::from(&fs::metadata("/proc/self/exe").ok()?).version;
        let path = place()?.join("perfkit");
        let folder = Folder::open(&path, megabytes.saturating_mul(1 << 20));
        let folder =
            folder.inspect_err(|error| log::debug!("not using {}: {error}", path.display()));
        Some(Self { folder: folder.ok()?, build })
    }
}

/// The first of the usual places that is this user's own. `sudo` may keep another's `HOME`.
fn place() -> Option<PathBuf> {
    let is_own = |path: &Path| {
        let existing = path.ancestors().find_map(|path| path.metadata().ok());
        path.is_absolute() && existing.is_some_and(|it| Stat::from(&it).user == geteuid().as_raw())
    };
    let places = [
        env::var_os("XDG_CACHE_HOME").map(PathBuf::from),
        env::home_dir().map(|home| home.join(".cache")),
        Some("/var/cache".into()),
    ];
    places.into_iter().flatten().find(|path| is_own(&path.join("perfkit")))
}

pub fn is_enabled() -> bool {
    CACHE.is_some()
}

#[derive(Clone, Copy)]
pub struct Key(blake3::Hash);

impl Key {
    /// `None` without a cache.
    pub fn of(subject: &impl Serialize) -> Option<Self> {
        let build = (env!("CARGO_PKG_VERSION"), bytemuck::bytes_of(&CACHE.as_ref()?.build));
        Some(Self(blake3::hash(&postcard::to_stdvec(&(build, subject)).ok()?)))
    }
}

pub fn load<T: DeserializeOwned>(key: Key) -> Option<T> {
    postcard::from_bytes(&CACHE.as_ref()?.folder.read(key.0)?).ok()
}

pub fn save(key: Key, value: &impl Serialize) {
    let (Some(cache), Ok(bytes)) = (&*CACHE, postcard::to_stdvec(value)) else { return };
    let mut writer = WRITER.lock().unwrap_or_else(PoisonError::into_inner);
    let writer = writer.get_or_insert_with(|| {
        let (entries, queue) = mpsc::sync_channel::<(Key, Vec<u8>)>(QUEUE);
        let (running, ended) = mpsc::channel();
        let _ = thread::Builder::new().spawn(move || {
            for (key, bytes) in queue {
                if let Err(error) = cache.folder.write(key.0, &bytes) {
                    log::debug!("cannot write to the cache: {error}");
                }
            }
            drop(running);
        });
        Writer { entries, ended }
    });
    let _ = writer.entries.try_send((key, bytes));
}

/// For a large value: this waits for the disk, and needs no copy of it.
pub fn save_now(key: Key, value: &impl Serialize) {
    let fill =
        |entry: &mut dyn Write| postcard::to_io(value, entry).map(drop).map_err(io::Error::other);
    if let Some(Err(error)) = CACHE.as_ref().map(|cache| cache.folder.write_with(key.0, fill)) {
        log::debug!("cannot write to the cache: {error}");
    }
}

/// Waits a little for the entries that are yet to be written.
pub fn flush() {
    let writer = WRITER.lock().unwrap_or_else(PoisonError::into_inner).take();
    if let Some(Writer { entries, ended }) = writer {
        drop(entries);
        let _ = ended.recv_timeout(FLUSH_WAIT);
    }
}
