//! One process that has a runtime, and the time that reading it may take.

use std::cell::RefCell;
use std::rc::Rc;

use super::kernel_runtimes::KernelRuntimes;
use crate::runtimes::AttachedRuntimes;
use crate::sys::monotonic_now;
use crate::sys::status::Status;
use crate::time_budget::TimeBudget;

pub(super) struct Shared {
    pub(super) kernel: RefCell<KernelRuntimes>,
    pub(super) budget: TimeBudget,
}

/// The kernel unwinds through the runtimes of a process for as long as this is kept.
pub struct RuntimeProcess {
    pub runtimes: AttachedRuntimes,
    pub(super) pid: u32,
    pub(super) shared: Rc<Shared>,
    /// The ids of the files that its runtimes are in.
    pub(super) files: Vec<u64>,
    /// The last epoch of its runtimes that was read, and when it was first seen.
    pub(super) epoch: Option<(u64, u64)>,
    pub(super) budget: TimeBudget,
}

impl RuntimeProcess {
    /// The epoch at a sample that did not note it. One that may have changed since is not the
    /// present one.
    pub fn epoch_at(&mut self, time: u64) -> u64 {
        let now = self.runtimes.layouts.epoch(&mut self.runtimes.memory);
        self.epoch.take_if(|(seen, _)| *seen != now);
        let (_, since) = *self.epoch.get_or_insert_with(|| (now, monotonic_now()));
        if time >= since { now } else { !now }
    }

    /// The name that one of its runtimes has for a thread.
    pub fn thread_name(&mut self, tid: u32) -> Option<String> {
        let own = Status::read(tid)?.numbers("NSpid:").next_back().unwrap_or(tid);
        self.within_budget(|runtimes| runtimes.thread_name(own))?
    }

    /// `None` if reading has had its share of the time, or the memory does not answer.
    pub fn within_budget<T>(&mut self, read: impl FnOnce(&mut AttachedRuntimes) -> T) -> Option<T> {
        let (own, all) = (&self.budget, &self.shared.budget);
        let has_time =
            !own.left().is_zero() && !all.left().is_zero() && !self.runtimes.memory.is_stalled();
        has_time.then(|| own.spend(|| all.spend(|| read(&mut self.runtimes))))
    }
}

impl Drop for RuntimeProcess {
    fn drop(&mut self) {
        self.shared.kernel.borrow_mut().by_pid.remove(&self.pid);
    }
}
