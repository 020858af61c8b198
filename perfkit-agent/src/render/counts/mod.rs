//! Counts as a table like perf's, as `perf stat -x` rows, or as JSON.

mod json;
mod metric;
mod separated;
mod table;
mod value;

use std::io::{self, Write};

use crate::counters::Reading;
use value::value;

pub enum Layout {
    /// With what was counted, for the title.
    Table(String),
    Separated(String),
    Json,
}

/// Writes readings, one interval at a time.
pub struct Printer {
    layout: Layout,
    is_first: bool,
}

impl Printer {
    pub fn new(layout: Layout) -> Self {
        Self { layout, is_first: true }
    }

    /// Makes one write, so that a launched command's output cannot land inside a row.
    pub fn print(&mut self, readings: &[Reading], out: &mut dyn Write) -> io::Result<()> {
        let mut text = Vec::new();
        match &self.layout {
            Layout::Table(title) => table::write(readings, title, self.is_first, &mut text)?,
            Layout::Separated(separator) => separated::write(readings, separator, &mut text)?,
            Layout::Json => json::write(readings, &mut text)?,
        }
        self.is_first = false;
        out.write_all(&text)?;
        out.flush()
    }
}
