//! The servers that libdebuginfod's variables name, and downloads from them into its cache.

use std::env;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::{Once, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::blocking::Client;
use reqwest::header::HeaderMap;
use reqwest::{StatusCode, Url};
use rustix::fs::{AtFlags, CWD, linkat};

use crate::binaries::Binary;
use crate::net::{self, headers};
use crate::sys::sudo::{Give, SudoUser, create_folder};

const DEFAULT_TIMEOUT_SECONDS: u64 = 90;
const DEFAULT_MAX_SIZE: u64 = 1 << 30;
/// Stands for no limit, and can still be added to a time.
const FOREVER: Duration = Duration::from_secs(1 << 30);

pub struct Servers {
    urls: Vec<String>,
    /// Whether no server was left out, so that other programs may believe a miss.
    has_all: bool,
    cache: PathBuf,
    headers: HeaderMap,
    timeout: Duration,
    max_time: Option<Duration>,
    max_size: u64,
    /// For plain HTTP, which needs no certificates, and for TLS.
    clients: [OnceLock<Result<Client>>; 2],
    failure: Once,
}

impl Servers {
    pub fn new(urls: &str) -> Result<Self> {
        let seconds = |name, default| {
            anyhow::Ok(limit(name, default)?.map(|it| Duration::from_secs(it).min(FOREVER)))
        };
        let headers = env::var_os("DEBUGINFOD_HEADERS_FILE").filter(|path| !path.is_empty());
        let headers = headers.map(|path| headers::from_file(path.as_ref())).transpose();
        Ok(Self {
            urls: unsigned(urls),
            has_all: !urls.contains("ima:enforcing"),
            cache: cache_folder().context("there is no home folder; set DEBUGINFOD_CACHE_PATH")?,
            headers: headers.context("DEBUGINFOD_HEADERS_FILE")?.unwrap_or_default(),
            timeout: seconds("DEBUGINFOD_TIMEOUT", DEFAULT_TIMEOUT_SECONDS)?.unwrap_or(FOREVER),
            max_time: seconds("DEBUGINFOD_MAXTIME", 0)?,
            max_size: limit("DEBUGINFOD_MAXSIZE", DEFAULT_MAX_SIZE)?.unwrap_or(u64::MAX),
            clients: Default::default(),
            failure: Once::new(),
        })
    }

    pub fn path(&self, id: &str) -> PathBuf {
        self.cache.join(id).join("debuginfo")
    }

    /// Whether a server had the file. A miss is remembered only if every server said so.
    pub fn fetch(&self, id: &str) -> bool {
        let mut all_answered = self.has_all;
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
        let address = Url::parse(&format!("{url}/buildid/{id}/debuginfo"));
        let address = address.with_context(|| format!("{url} in DEBUGINFOD_URLS is no URL"))?;
        let Some((body, size)) = self.open(address)? else { return Ok(false) };
        let most = self.max_size;
        let check = |size| {
            ensure!(size <= most, "it has over {most} bytes; raise DEBUGINFOD_MAXSIZE");
            Ok(())
        };
        check(size)?;
        store(&self.path(id), |file| {
            check(io::copy(&mut body.take(most.saturating_add(1)), file)?)?;
            let copy = Binary::open(String::new(), file.try_clone()?, &file.metadata()?);
            ensure!(hex::encode(&copy.elf().build_id) == id, "{url} sent another file");
            Ok(())
        })?;
        Ok(true)
    }

    /// The file and the size that it is said to have, unless the server lacks it.
    fn open(&self, url: Url) -> Result<Option<(Box<dyn Read>, u64)>> {
        if url.scheme() == "file" {
            let path = url.to_file_path().ok().context("write file:///PATH in DEBUGINFOD_URLS")?;
            let file = match File::open(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                file => file.with_context(|| format!("cannot read {}", path.display()))?,
            };
            let size = file.metadata()?.len();
            return Ok(Some((Box::new(file), size)));
        }
        let client =
            self.clients[usize::from(url.as_str().starts_with("https:"))].get_or_init(|| {
                let builder = net::http_builder(url.as_str(), self.timeout);
                builder.build().context("cannot set up TLS; check the CA certificates")
            });
        let client = client.as_ref().map_err(|error| anyhow!("{error:#}"))?;
        let mut request = client.get(url).headers(self.headers.clone());
        if let Some(time) = self.max_time {
            request = request.timeout(time);
        }
        let response = request.send()?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let size = response.content_length().unwrap_or(0);
        Ok(Some((Box::new(response.error_for_status()?), size)))
    }
}

/// Leaves out the servers after `ima:enforcing`, whose files must have their signatures checked.
fn unsigned(urls: &str) -> Vec<String> {
    let (mut kept, mut is_enforcing) = (Vec::new(), false);
    for word in urls.split_whitespace() {
        match word.strip_prefix("ima:") {
            Some(policy) => is_enforcing = policy == "enforcing",
            None if is_enforcing => {
                log::warn!(
                    "not using the debuginfod at {word}: perfkit cannot check IMA signatures"
                );
            }
            None => kept.push(word.trim_end_matches('/').to_owned()),
        }
    }
    kept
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

/// 0 or less stands for no limit.
fn limit(name: &str, default: u64) -> Result<Option<u64>> {
    let number = match env::var(name) {
        Ok(text) if !text.is_empty() => {
            let number = text.trim().parse::<i64>();
            number.with_context(|| format!("{name} must be a whole number"))?.max(0) as u64
        }
        _ => default,
    };
    Ok((number > 0).then_some(number))
}
