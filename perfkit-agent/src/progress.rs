//! The line that shows progress on a terminal.

use std::io::{IsTerminal, Write};

/// Dropping it erases the line.
#[derive(Default)]
pub struct Bar {
    percent: Option<usize>,
}

impl Bar {
    pub fn show(&mut self, done: usize, all: usize) {
        let percent = 100 * done / all;
        if self.percent.replace(percent) != Some(percent) {
            draw(&format!("perfkit: [{:<25}] {done} of {all} files", "#".repeat(percent / 4)));
        }
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        if self.percent.is_some() {
            draw("");
        }
    }
}

/// The cursor goes back to the start, so that a launched command's output overwrites the line.
pub fn draw(line: &str) {
    let mut stderr = std::io::stderr();
    if stderr.is_terminal() && log::log_enabled!(log::Level::Info) {
        let _ = stderr.write_all(format!("\r\x1b[K{line}\r").as_bytes());
    }
}
