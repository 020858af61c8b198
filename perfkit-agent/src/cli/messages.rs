//! Errors, warnings and notices: one line each, on stderr.

use std::borrow::Cow;
use std::io::{IsTerminal, Write};
use std::sync::LazyLock;

use log::{Level, LevelFilter, Log, Metadata, Record};
use regex::Regex;

struct Stderr;

/// Sends `log`'s messages up to `level` to stderr.
pub fn show(level: LevelFilter) {
    if log::set_logger(&Stderr).is_ok() {
        log::set_max_level(level);
    }
}

impl Log for Stderr {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        // Libraries word their messages for programmers, so theirs each need one more -v.
        metadata.target().starts_with("perfkit")
            || log::max_level() >= Level::Debug && metadata.level() < log::max_level()
    }

    fn log(&self, record: &Record<'_>) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let mut stderr = std::io::stderr().lock();
        // A progress line may be in the way.
        let erase = if stderr.is_terminal() { "\r\x1b[K" } else { "" };
        let label = match record.level() {
            Level::Error => "error: ",
            Level::Warn => "warning: ",
            Level::Info => "",
            Level::Debug | Level::Trace => "debug: ",
        };
        let text = printable(&record.args().to_string(), record.level() >= Level::Debug);
        let text = without_kernel_addresses(&text);
        // One write keeps the line whole beside a launched command's output.
        let _ = stderr.write_all(format!("{erase}perfkit: {label}{text}\n").as_bytes());
    }

    fn flush(&self) {}
}

/// Escapes control characters: messages quote the names of untrusted processes and files.
fn printable(text: &str, keep_lines: bool) -> String {
    let lines = text.trim_end().split(|it| keep_lines && it == '\n');
    Vec::from_iter(lines.map(crate::render::printable)).join("\n")
}

/// The verifier's log, which -v shows, has the addresses of maps, and logs are widely readable.
fn without_kernel_addresses(text: &str) -> Cow<'_, str> {
    static ADDRESS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("0xff[0-9a-f]{14}").expect("it is valid"));
    if text.contains("0xff") { ADDRESS.replace_all(text, "[kernel address]") } else { text.into() }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_verifiers_log_loses_its_addresses() {
        let line = super::without_kernel_addresses("(18) r1 = 0xffff888104c3a000; r2 = 0xffff");
        assert_eq!(line, "(18) r1 = [kernel address]; r2 = 0xffff");
    }

    #[test]
    fn a_name_cannot_drive_the_terminal_or_start_a_line() {
        assert_eq!(super::printable("é\x1b[2J\nb", false), "é\\u{1b}[2J\\nb");
    }
}
