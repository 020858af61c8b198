//! What caches know an open file by, without holding it open.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

/// No two have the same number, so nothing that is kept under it is of use once it is dropped.
pub struct Id(Arc<u64>);

impl Id {
    pub fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(Arc::new(NEXT.fetch_add(1, Ordering::Relaxed)))
    }

    pub fn number(&self) -> u64 {
        *self.0
    }

    pub fn downgrade(&self) -> WeakId {
        WeakId(Arc::downgrade(&self.0))
    }
}

pub struct WeakId(Weak<u64>);

impl WeakId {
    pub fn is_dropped(&self) -> bool {
        self.0.strong_count() == 0
    }
}
