//! Debug files from debuginfod servers, through the cache that gdb and elfutils use too.

mod servers;

use std::fs::{self, File};
use std::sync::mpsc::{self, Receiver, SyncSender, TryRecvError};
use std::sync::{Arc, Mutex, Once};
use std::time::Duration;
use std::{env, thread};

use anyhow::Result;

use crate::binaries::Binary;
use crate::time_budget::TimeBudget;
use servers::Servers;

/// Half of the time that batches can queue for their names.
const TIMEOUT: Duration = Duration::from_secs(8);
/// After that, waiting may take one part in this many of the time.
const TIME_SHARE: u32 = 5;
/// How long elfutils, too, believes an empty file, which says that no server has the real one.
const KEEP_MISS: Duration = Duration::from_secs(600);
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
        let servers = Arc::new(Servers::new(urls)?);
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
