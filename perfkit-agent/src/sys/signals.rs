//! The signals that would end perfkit before its files are finished.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, OnceLock};

use libc::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ, c_int};
use rustix::event::{EventfdFlags, eventfd};

/// Those that perfkit was started to ignore, as `nohup` does with SIGHUP.
static FIRST_IGNORED: LazyLock<Vec<c_int>> = LazyLock::new(|| {
    [SIGHUP, SIGINT, SIGTERM, SIGXFSZ].into_iter().filter(|&signal| is_ignored(signal)).collect()
});
static INTERRUPTS: OnceLock<OwnedFd> = OnceLock::new();
static WAS_INTERRUPTED: AtomicBool = AtomicBool::new(false);
static HANGUP_IS_RESERVED: AtomicBool = AtomicBool::new(false);

/// Catches SIGINT, SIGTERM and SIGHUP from now on. The descriptor is readable once one has arrived.
/// SIGHUP is left alone under `nohup`, and after [`reserve_hangup`].
pub fn catch_interrupts() -> io::Result<BorrowedFd<'static>> {
    if let Some(arrived) = INTERRUPTS.get() {
        return Ok(arrived.as_fd());
    }
    let arrived = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
    let arrived = INTERRUPTS.get_or_init(|| arrived).as_fd();
    let hangup_ends = !first_ignored().contains(&SIGHUP) && !HANGUP_IS_RESERVED.load(Relaxed);
    for signal in [SIGINT, SIGTERM].into_iter().chain(hangup_ends.then_some(SIGHUP)) {
        let note = move || {
            WAS_INTERRUPTED.store(true, Relaxed);
            let _ = rustix::io::write(arrived, &1u64.to_ne_bytes());
        };
        // SAFETY: the handler only stores to an atomic and calls `write`: both are async-signal-safe.
        unsafe { signal_hook_registry::register(signal, note)? };
    }
    Ok(arrived)
}

/// Whether a signal has arrived since [`catch_interrupts`].
pub fn was_interrupted() -> bool {
    WAS_INTERRUPTED.load(Relaxed)
}

/// Makes SIGHUP end neither the process nor a run, so that it can ask for a reload.
pub fn reserve_hangup() -> io::Result<()> {
    HANGUP_IS_RESERVED.store(true, Relaxed);
    disarm(SIGHUP)
}

/// Makes a write past `ulimit -f` an error of that one file, and not the end of the process.
pub fn survive_file_size_limit() -> io::Result<()> {
    disarm(SIGXFSZ)
}

/// The signals that a launched command must ignore, as it would without perfkit.
pub(super) fn first_ignored() -> &'static [c_int] {
    &FIRST_IGNORED
}

/// A handler is reset at exec, whereas children would inherit `SIG_IGN`.
fn disarm(signal: c_int) -> io::Result<()> {
    LazyLock::force(&FIRST_IGNORED);
    // SAFETY: the handler does nothing.
    unsafe { signal_hook_registry::register(signal, || {}) }.map(drop)
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all zeroes are a valid `sigaction`, and a null new action changes nothing.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
