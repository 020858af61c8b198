//! State that a sink shares with the thread that empties its spool.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub struct Watched<T> {
    state: Mutex<T>,
    changed: Condvar,
}

impl<T> Watched<T> {
    pub fn new(state: T) -> Self {
        Self { state: state.into(), changed: Condvar::new() }
    }

    /// For what nobody waits for.
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn change<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let result = work(&mut self.lock());
        self.changed.notify_all();
        result
    }

    pub fn wait(&self, limit: Duration, until: impl Fn(&T) -> bool) {
        drop(self.changed.wait_timeout_while(self.lock(), limit, |state| !until(state)));
    }
}
