//! Reads of a process's memory, which may never return: the process can map a file whose server does
//! not answer. They run on another thread, which is left behind if it gets stuck.

use std::cell::{Cell, RefCell};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(2);
/// While so many threads are stuck, nothing is read.
const MAX_THREADS: usize = 16;

static THREADS: AtomicUsize = AtomicUsize::new(0);

type Job = Box<dyn FnOnce() + Send>;

thread_local! {
    static WORKER: RefCell<Option<Sender<Job>>> = const { RefCell::new(None) };
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

/// `None` if `job` took too long. Calls from inside a job cost nothing.
pub fn in_time<T: Send + 'static>(job: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    if IS_WORKER.get() {
        return Some(job());
    }
    let worker = WORKER.take().or_else(start)?;
    let (done, outcome) = mpsc::sync_channel(1);
    worker.send(Box::new(move || _ = done.send(job()))).ok()?;
    let outcome = outcome.recv_timeout(TIMEOUT).inspect_err(|_| {
        log::warn!(
            "a process's memory did not answer; its stacks lack names or callers from now on"
        );
    });
    WORKER.set(outcome.is_ok().then_some(worker));
    outcome.ok()
}

fn start() -> Option<Sender<Job>> {
    if THREADS.load(Relaxed) >= MAX_THREADS {
        return None;
    }
    let (worker, jobs) = mpsc::channel::<Job>();
    let work = move || {
        THREADS.fetch_add(1, Relaxed);
        crate::sys::process::raise_priority();
        IS_WORKER.set(true);
        jobs.into_iter().for_each(|job| job());
        THREADS.fetch_sub(1, Relaxed);
    };
    std::thread::Builder::new().spawn(work).ok().map(|_| worker)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_that_hangs_holds_up_no_later_one() {
        let (_release, stuck) = mpsc::channel::<()>();
        assert_eq!(in_time(move || stuck.recv()), None);
        assert_eq!(in_time(|| in_time(|| 7)), Some(Some(7)));
    }
}
