//! Counts as a table like perf's, as `perf stat -x` rows, or as JSON.

mod json;
mod metric;
mod separated;
mod table;

use std::io::{self, Write};

use crate::counters::{Reading, Value};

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

/// As perf prints it, without grouping.
fn value(value: Value, unit: &str) -> String {
    match value {
        // An integer is much quicker to print than a float.
        Value::Counted(number) if number as u64 as f64 == number && unit != "msec" => {
            (number as u64).to_string()
        }
        Value::Counted(number) if number.fract() == 0.0 && unit != "msec" => format!("{number:.0}"),
        Value::Counted(number) => format!("{number:.2}"),
        Value::NotCounted => "<not counted>".into(),
        Value::NotSupported => "<not supported>".into(),
    }
}
