//! The sink that prints JSON lines.

use std::fs::File;
use std::io::{BufWriter, ErrorKind, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use anyhow::{Context, Result};

use super::{Interval, Sink, SinkHealth, rows};

pub struct Stdout {
    /// Not the standard library's, which would make a system call for each line.
    file: File,
    /// Asked at the start, since a terminal that has hung up no longer says so.
    is_terminal: bool,
    health: Arc<SinkHealth>,
}

impl Stdout {
    pub fn open(health: Arc<SinkHealth>) -> Result<Self> {
        let file = File::from(crate::sys::duplicate(1).context("cannot use stdout")?);
        Ok(Self { is_terminal: file.is_terminal(), file, health })
    }
}

impl Sink for Stdout {
    fn accept(&mut self, interval: &Arc<Interval>) -> Result<()> {
        let mut out = BufWriter::with_capacity(64 << 10, &self.file);
        let written = rows::write(interval, &mut out).and_then(|()| out.flush());
        // A terminal that has hung up is as closed as a pipe.
        let written = written.map_err(|error| match error.raw_os_error() {
            Some(libc::EIO) if self.is_terminal => ErrorKind::BrokenPipe.into(),
            _ => error,
        });
        written.context("cannot write")?;
        self.health.delivered.fetch_add(interval.samples(), Relaxed);
        Ok(())
    }

    fn close(self: Box<Self>, _: Instant) {}
}
