//! The folder of `perf record --threads`: a file with the header, and one of records for each thread.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result};

use super::stream::Stream;
use super::{Reader, TooLarge, is_perf_data};
use crate::profile::Profile;

const HEADER_FILE: &str = "data";
/// How much more is held back for each file, since the files take turns a block at a time.
const HELD_FOR_EACH: usize = 2 << 20;

pub fn is_folder(path: &Path) -> bool {
    let (header, mut magic) = (path.join(HEADER_FILE), [0; 8]);
    header.is_file()
        && File::open(header).is_ok_and(|file| file.read_exact_at(&mut magic, 0).is_ok())
        && is_perf_data(&magic)
}

pub fn read_folder(
    name: &str,
    folder: &Path,
    each: &mut dyn FnMut(Profile) -> Result<()>,
) -> Result<()> {
    crate::sys::process::raise_file_limit();
    let open = |path: &Path| File::open(path).with_context(|| format!("{}", path.display()));
    let mut paths = folder.read_dir()?.map(|it| Ok(it?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.file_stem() == Some(HEADER_FILE.as_ref()) && path.is_file());
    paths.retain(|path| path.extension().is_some());
    paths.sort();
    let parts = paths.iter().map(|path| open(path)).collect::<Result<_>>()?;
    let header = open(&folder.join(HEADER_FILE))?;
    super::read_parts(name, &header, Some(&header), parts, each)
}

impl Reader<'_> {
    /// Always reads on in the file that is furthest behind in time. Damage ends only its own file.
    pub(super) fn merge(&mut self, parts: Vec<impl Read>) -> Result<()> {
        self.queue.hold_more(HELD_FOR_EACH * parts.len());
        let mut streams = Vec::from_iter(parts.into_iter().map(Stream::new));
        let mut turns = BinaryHeap::from_iter((0..streams.len()).map(|index| Reverse((0, index))));
        let mut outcome = Ok(());
        while let Some(Reverse((time, index))) = turns.pop() {
            self.last_time = time;
            match streams[index].read_block(&mut |record| self.record(record)) {
                Ok(true) => turns.push(Reverse((self.last_time, index))),
                Ok(false) => {}
                Err(error) if self.batches.failed || error.is::<TooLarge>() => return Err(error),
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        outcome
    }
}
