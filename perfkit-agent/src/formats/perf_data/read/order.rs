//! Puts records in the order of their times. perf writes them one CPU's buffer after another.

use std::ops::Range;

use anyhow::Result;

use super::stream::Record;

/// Past this, as in an old file that has no rounds, the older half goes on without waiting.
const MAX_HELD: usize = 128 << 20;

struct Held {
    time: u64,
    kind: u32,
    misc: u16,
    body: Range<usize>,
}

#[derive(Default)]
pub struct Queue {
    held: Vec<Held>,
    bodies: Vec<u8>,
    latest: u64,
    /// What `latest` was at the end of the last round.
    settled: u64,
    extra_room: usize,
}

impl Queue {
    pub fn hold_more(&mut self, bytes: usize) {
        self.extra_room = bytes;
    }

    /// Holds a record. If too much is held, returns the time up to which to release.
    pub fn push(&mut self, time: u64, Record { kind, misc, body }: Record) -> Option<u64> {
        let start = self.bodies.len();
        self.bodies.extend_from_slice(body);
        self.held.push(Held { time, kind, misc, body: start..self.bodies.len() });
        self.latest = self.latest.max(time);
        (self.bodies.len() + size_of_val(&*self.held) > MAX_HELD + self.extra_room).then(|| {
            self.held.sort_by_key(|held| held.time);
            self.held[self.held.len() / 2].time
        })
    }

    /// Every buffer has been read again since the last round, so nothing older is to come.
    pub fn end_round(&mut self) -> u64 {
        std::mem::replace(&mut self.settled, self.latest)
    }

    pub fn release(
        &mut self,
        until: u64,
        mut each: impl FnMut(Record) -> Result<()>,
    ) -> Result<()> {
        self.held.sort_by_key(|held| held.time);
        let due = self.held.partition_point(|held| held.time <= until);
        if due == 0 {
            return Ok(());
        }
        for Held { kind, misc, body, .. } in self.held.drain(..due) {
            each(Record { kind, misc, body: &self.bodies[body] })?;
        }
        self.held.sort_by_key(|held| held.body.start);
        let mut end = 0;
        for held in &mut self.held {
            self.bodies.copy_within(held.body.clone(), end);
            held.body = end..end + held.body.len();
            end = held.body.end;
        }
        self.bodies.truncate(end);
        Ok(())
    }
}
