//! What 100% means in the views that have `weight_pct`.

use super::{Window, percent};
use crate::profile::{Amount, Weighing};

pub struct Scale {
    pub weighing: Weighing,
    /// Weights are nanoseconds, and 100% is one CPU. If not, it is all the events in the window.
    pub is_time: bool,
    whole: u64,
}

impl Scale {
    pub fn new(weighing: Weighing, window: Window) -> Self {
        match weighing.in_time() {
            Some(weighing) => Self { weighing, is_time: true, whole: window.length() },
            None => Self { whole: weighing.inside().weight, weighing, is_time: false },
        }
    }

    pub fn share(&self, amount: Amount) -> f64 {
        percent(amount.weight, self.whole)
    }
}
