//! The line that shows a recording's progress on a terminal.

use std::time::Duration;

use crate::progress::draw;
use crate::stacks::Tally;

/// Dropping it erases the line.
pub struct Progress;

impl Progress {
    pub fn show(elapsed: Option<Duration>, tally: &Tally) {
        draw(&match elapsed {
            None => "perfkit: waiting for the delay to end".to_owned(),
            Some(time) => {
                let (seconds, samples, lost) =
                    (time.as_secs_f64(), tally.samples, tally.all_lost());
                format!("perfkit: {seconds:.1}s, {samples} samples, {lost} lost (Ctrl-C ends)")
            }
        });
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        draw("");
    }
}
