//! Opens an input, and chooses its reader by its content.

use std::fs::File;
use std::io::{self, Cursor, IsTerminal, Read};
use std::os::fd::AsFd;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use flate2::read::MultiGzDecoder;

use super::batches::Each;
use super::lines::Lines;
use super::{folded, parquet, perf_script, pprof};

const EXPECTED: &str = "expected perf.data, `perf script` text, folded stacks, pprof or Parquet";

/// Enough of an input's start to tell its kind.
const HEAD: u64 = 4096;

/// Reads a file, or stdin for `-`, batch by batch. An input without samples is an error.
pub fn read(path: &Path, each: Each<'_>) -> Result<()> {
    let name = if path == "-" { "stdin".into() } else { path.display().to_string() };
    let (mut any, mut each_failed) = (false, false);
    let outcome = read_path(path, &name, &mut |batch| {
        any |= !batch.samples.is_empty();
        each(batch).inspect_err(|_| each_failed = true)
    });
    if each_failed {
        return outcome;
    }
    outcome.with_context(|| format!("cannot read {name}"))?;
    ensure!(any, "{name} has no samples; record a busier target, or for longer");
    Ok(())
}

fn read_path(path: &Path, name: &str, each: Each<'_>) -> Result<()> {
    if path != "-" && super::perf_data::is_folder(path) {
        return super::perf_data::read_folder(name, path, each);
    }
    let file = if path == "-" {
        io::stdin().as_fd().try_clone_to_owned()?.into()
    } else {
        File::open(path)?
    };
    ensure!(!file.is_terminal(), "it is a terminal; pipe a profile in, or name a file");
    let (mut head, mut stream) = peek(&file)?;
    if head.starts_with(parquet::MAGIC) && file.metadata()?.is_file() {
        return parquet::read(file.try_clone()?, each);
    }
    if head.starts_with(b"\x1f\x8b") {
        (head, stream) = peek(Gzip { decoder: MultiGzDecoder::new(stream), name, is_cut: false })?;
    }
    ensure!(!head.is_empty(), "it is empty; {EXPECTED}");
    if super::perf_data::is_perf_data(&head) {
        return super::perf_data::read(name, stream, Some(&file), each);
    }
    if head.starts_with(parquet::MAGIC) {
        // Parquet is read from its end, which a pipe or gzip cannot seek to.
        let mut copy = tempfile::tempfile().context("cannot make a temporary copy; set TMPDIR")?;
        io::copy(&mut stream, &mut copy)?;
        return parquet::read(copy, each);
    }
    if let Some(kind) = foreign_kind(&head) {
        bail!("it is {kind}; {EXPECTED}");
    }
    if pprof::starts(&head) {
        return pprof::read(stream, name, each);
    }
    read_text(Lines::new(stream, name)?, each)
}

/// The start of a stream, and the whole stream.
fn peek<'a>(mut stream: impl Read + 'a) -> io::Result<(Vec<u8>, Box<dyn Read + 'a>)> {
    let mut head = Vec::new();
    stream.by_ref().take(HEAD).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(stream))))
}

/// Ends early, with a warning, where the compressed data does.
struct Gzip<'a, R> {
    decoder: MultiGzDecoder<R>,
    name: &'a str,
    is_cut: bool,
}

impl<R: Read> Read for Gzip<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.is_cut {
            return Ok(0);
        }
        match self.decoder.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                log::warn!("{} is cut off inside its gzip data; reading what is there", self.name);
                self.is_cut = true;
                Ok(0)
            }
            outcome => outcome,
        }
    }
}

fn foreign_kind(head: &[u8]) -> Option<&'static str> {
    const KINDS: &[(&[u8], &str)] = &[
        (b"\x7fELF", "a program or library (to profile it, use `perfkit record`)"),
        (b"perfkit spool ", "a batch of an agent's spool (leave it for the agent to deliver)"),
        (b"\xff\xfe", "UTF-16 text (save it as UTF-8)"),
        (b"\xfe\xff", "UTF-16 text (save it as UTF-8)"),
        (b"PK\x03\x04", "a zip archive (unpack it first)"),
        (b"\x28\xb5\x2f\xfd", "compressed with zstd (unpack it first)"),
        (b"\xfd7zXZ", "compressed with xz (unpack it first)"),
        (b"BZh91AY", "compressed with bzip2 (unpack it first)"),
        (b"\x1f\x8b", "gzipped twice (unpack it first)"),
        (b"\x89PNG", "a PNG image"),
        (b"%PDF-", "a PDF document"),
        (b"<?xml", "SVG or other XML"),
        (b"<svg", "an SVG image"),
        (b"<!DOCTYPE", "an HTML page"),
        (b"<!doctype", "an HTML page"),
    ];
    let is_tar = head.get(257..263) == Some(b"ustar\0") || head.get(257..265) == Some(b"ustar  \0");
    let kind = KINDS.iter().find(|(magic, _)| head.starts_with(magic)).map(|&(_, kind)| kind);
    kind.or(is_tar.then_some("a tar archive (unpack it first)"))
}

fn read_text(mut lines: Lines<'_>, each: Each<'_>) -> Result<()> {
    let head = String::from_utf8_lossy(lines.ahead()).into_owned();
    let is_data = |line: &&str| !line.trim().is_empty() && !folded::is_comment(line);
    let data: Vec<_> = head.lines().filter(is_data).take(200).collect();
    let count = |test: fn(&str) -> bool| data.iter().filter(|line| test(line)).count();
    let (script, stacks) = (count(perf_script::is_typical), count(folded::is_typical));
    if script == 0 {
        let is_stat = head.contains("Performance counter stats for")
            || (stacks == 0 && crate::counters::text::read(head.as_bytes()).is_ok());
        ensure!(
            !is_stat || data.is_empty(),
            "it is `perf stat` text, which `perfkit stat --input` reads; {EXPECTED}"
        );
        ensure!(
            !head.contains("# Overhead") && !head.contains("# Children"),
            "it is `perf report` text; {EXPECTED}"
        );
        ensure!(!head.contains('\0'), "it is binary data of an unknown kind; {EXPECTED}");
    }
    // A few lines of any text end in a number.
    if stacks > script && (stacks * 2 >= data.len() || count(folded::has_frames) > 0) {
        return folded::read(&mut lines, each);
    }
    if let (0, Some(first)) = (script, data.first()) {
        let kind = if first.starts_with(['{', '[']) { "JSON" } else { "other text" };
        bail!("it is {kind}, starting {}; {EXPECTED}", super::lines::quoted(first));
    }
    perf_script::read(&mut lines, each)
}
