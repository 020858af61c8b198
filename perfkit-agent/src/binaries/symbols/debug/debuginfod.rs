//! Debug files from debuginfod servers, through the cache that gdb and elfutils use too.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, SyncSender, TryRecvError};
use std::sync::{Arc, Mutex, Once, OnceLock};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::StatusCode;
use reqwest::blocking::Client;
use rustix::fs::{AtFlags, CWD, linkat};

use crate::binaries::Binary;
use crate::net::http_client;
use crate::sys::sudo::{Give, SudoUser, create_folder};
use crate::time_budget::TimeBudget;

/// Half of the time that batches can queue for their names.
const TIMEOUT: Duration = Duration::from_secs(8);
/// After that, waiting may take one part in this many of the time.
const TIME_SHARE: u32 = 5;
/// How long elfutils, too, believes an empty file, which says that no server has the real one.
const KEEP_MISS: Duration = Duration::from_secs(600);
const DEFAULT_TIMEOUT_SECONDS: u64 = 90;
const DEFAULT_MAX_SIZE: u64 = 1 << 30;
const THREADS: usize = 4;
const QUEUE: usize = 1024;

pub struct Debuginfod {
    servers: Arc<Servers>,
    /// Build ids, each with the way to say that it has arrived.
    requests: SyncSender<(String, SyncSender<()>)>,
    time_budget: TimeBudget,
    warned: Once,
}

pub struct Download(Receiver<()>);

impl Download {
    /// Whether the file is now in the cache, or `None` while that is open.
    pub fn outcome(&self) -> Option<bool> {
        Some(self.0.try_recv()).filter(|got| *got != Err(TryRecvError::Empty)).map(|r| r.is_ok())
    }
}

impl Debuginfod {
    pub fn from_environment() -> Option<Self> {
        let urls = env::var("DEBUGINFOD_URLS").ok().filter(|urls| !urls.trim().is_empty())?;
        Self::start(&urls).inspect_err(|error| log::warn!("not using debuginfod: {error:#}")).ok()
    }

    fn start(urls: &str) -> Result<Self> {
        // elfutils allows words such as `ima:ignore` among the URLs.
        let urls = urls.split_whitespace().filter(|url| !url.starts_with("ima:"));
        let servers = Arc::new(Servers {
            urls: urls.map(|url| url.trim_end_matches('/').to_owned()).collect(),
            cache: cache_folder().context("there is no home folder; set DEBUGINFOD_CACHE_PATH")?,
            timeout: Duration::from_secs(setting("DEBUGINFOD_TIMEOUT", DEFAULT_TIMEOUT_SECONDS)?),
            max_size: setting("DEBUGINFOD_MAXSIZE", DEFAULT_MAX_SIZE)?,
            client: OnceLock::new(),
            failure: Once::new(),
        });
        let (requests, queue) = mpsc::sync_channel::<(String, SyncSender<()>)>(QUEUE);
        let queue = Arc::new(Mutex::new(queue));
        for _ in 0..THREADS {
            let (servers, queue) = (servers.clone(), queue.clone());
            thread::Builder::new().spawn(move || {
                while let Some((id, arrived)) = queue.lock().ok().and_then(|q| q.recv().ok()) {
                    if servers.fetch(&id) {
                        let _ = arrived.send(());
                    }
                }
            })?;
        }
        Ok(Self {
            servers,
            requests,
            time_budget: TimeBudget::new(TIMEOUT, TIME_SHARE),
            warned: Once::new(),
        })
    }

    /// Waits a while for a file that is not in the cache, and after that sets `download`.
    pub fn file(&self, id: &[u8], download: &mut Option<Download>) -> Option<Binary> {
        let id = Some(hex::encode(id)).filter(|id| !id.is_empty())?;
        let path = self.servers.path(&id);
        let is_fresh = |file: &fs::Metadata| {
            file.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age < KEEP_MISS))
        };
        if !path.metadata().is_ok_and(|file| file.len() > 0 || is_fresh(&file)) {
            let (arrived, arrival) = mpsc::sync_channel(1);
            self.requests.try_send((id, arrived)).ok()?;
            let waited = self.time_budget.spend(|| arrival.recv_timeout(self.time_budget.left()));
            if waited == Err(mpsc::RecvTimeoutError::Timeout) {
                self.warned.call_once(|| {
                    log::warn!("debuginfod is slow, so frames lack its names until they arrive");
                });
                *download = Some(Download(arrival));
            }
            waited.ok()?;
        }
        let file = File::open(&path).ok()?;
        let metadata = file.metadata().ok()?;
        Some(Binary::open(path.display().to_string(), file, &metadata))
    }
}

struct Servers {
    urls: Vec<String>,
    cache: PathBuf,
    timeout: Duration,
    max_size: u64,
    client: OnceLock<Result<Client>>,
    failure: Once,
}

impl Servers {
    fn path(&self, id: &str) -> PathBuf {
        self.cache.join(id).join("debuginfo")
    }

    /// Whether a server had the file. A miss is remembered only if every server said so.
    fn fetch(&self, id: &str) -> bool {
        let mut all_answered = true;
        for url in &self.urls {
            match self.fetch_from(url, id) {
                Ok(true) => return true,
                Ok(false) => {}
                Err(error) => {
                    all_answered = false;
                    let text = format!("cannot get debug file {id} from debuginfod: {error:#}");
                    log::debug!("{text}");
                    self.failure.call_once(|| log::warn!("{text}"));
                }
            }
        }
        if all_answered && let Err(error) = store(&self.path(id), |_| Ok(())) {
            log::debug!("{error:#}");
        }
        false
    }

    fn fetch_from(&self, url: &str, id: &str) -> Result<bool> {
        let client = self.client.get_or_init(|| http_client(self.timeout));
        let client = client.as_ref().map_err(|error| anyhow!("{error:#}"))?;
        let response = client.get(format!("{url}/buildid/{id}/debuginfo")).send()?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(false);
        }
        let (response, most) = (response.error_for_status()?, self.max_size);
        let check = |size| {
            ensure!(size <= most, "it has over {most} bytes; raise DEBUGINFOD_MAXSIZE");
            Ok(())
        };
        check(response.content_length().unwrap_or(0))?;
        store(&self.path(id), |file| {
            check(io::copy(&mut response.take(most.saturating_add(1)), file)?)?;
            let copy = Binary::open(String::new(), file.try_clone()?, &file.metadata()?);
            ensure!(hex::encode(&copy.elf().build_id) == id, "{url} sent another file");
            Ok(())
        })?;
        Ok(true)
    }
}

/// The file has no name until it is whole, so an exit in the middle leaves nothing behind.
fn store(path: &Path, fill: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    let cannot = || format!("cannot write in {}; set DEBUGINFOD_CACHE_PATH", folder.display());
    create_folder(folder, 0o777, Give::InTheirFolder).with_context(cannot)?;
    let flags =
        rustix::fs::OFlags::TMPFILE | rustix::fs::OFlags::RDWR | rustix::fs::OFlags::CLOEXEC;
    let mut file = rustix::fs::open(folder, flags, 0o600.into()).with_context(cannot)?.into();
    fill(&mut file)?;
    SudoUser::owning(File::open(folder)?).inspect(|user| user.give(&file));
    if path.metadata().is_ok_and(|miss| miss.len() == 0) {
        let _ = fs::remove_file(path);
    }
    let nameless = format!("/proc/self/fd/{}", file.as_raw_fd());
    match linkat(CWD, nameless, CWD, path, AtFlags::SYMLINK_FOLLOW) {
        Err(rustix::io::Errno::EXIST) => Ok(()),
        linked => linked.with_context(cannot),
    }
}

fn cache_folder() -> Option<PathBuf> {
    let folder = |name| env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
    let caches = || folder("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    folder("DEBUGINFOD_CACHE_PATH").or_else(|| Some(caches()?.join("debuginfod_client")))
}

/// 0 stands for no limit of the user's own.
fn setting(name: &str, default: u64) -> Result<u64> {
    let Ok(text) = env::var(name) else { return Ok(default) };
    let number = text.parse().with_context(|| format!("{name} must be a whole number"))?;
    Ok(if number == 0 { default } else { number })
}
