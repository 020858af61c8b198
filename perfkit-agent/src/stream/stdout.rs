//! The sink that prints JSON lines.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use anyhow::{Context, Result};

use super::{Interval, Sink, SinkHealth, rows};

pub struct Stdout {
    /// Not the standard library's, which would make a system call for each line.
    file: File,
    health: Arc<SinkHealth>,
}

impl Stdout {
    pub fn open(health: Arc<SinkHealth>) -> Result<Self> {
        Ok(Self { file: crate::sys::duplicate(1).context("cannot use stdout")?.into(), health })
    }
}

impl Sink for Stdout {
    fn accept(&mut self, interval: &Arc<Interval>) -> Result<()> {
        let mut out = BufWriter::with_capacity(64 << 10, &self.file);
        rows::write(interval, &mut out).and_then(|()| out.flush()).context("cannot write")?;
        self.health.delivered.fetch_add(interval.samples(), Relaxed);
        Ok(())
    }

    fn close(self: Box<Self>, _: Instant) {}
}
