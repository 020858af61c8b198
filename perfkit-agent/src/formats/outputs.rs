//! Several files written from one recording.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::{Format, OutputFile, WriteOptions, Writer, ends_in, file};
use crate::profile::Profile;

/// The outputs of one run. No file appears before all of them are complete.
pub struct Outputs {
    writers: Vec<Box<dyn Writer>>,
    uses_stdout: bool,
}

impl Outputs {
    /// Opens every path. Without `format`, each one's name decides, and the default is perf.data.
    pub fn create(
        paths: &[PathBuf],
        format: Option<Format>,
        options: &WriteOptions,
    ) -> Result<Self> {
        refuse_repeats(paths)?;
        let open = |path: &PathBuf| {
            let format = format.map_or_else(|| format_by_name(path), Ok)?;
            writer(format, OutputFile::create(path)?, options)
        };
        let writers = paths.iter().map(open).collect::<Result<_>>()?;
        Ok(Self { writers, uses_stdout: paths.iter().any(|path| is_stdout(path)) })
    }

    pub fn uses_stdout(&self) -> bool {
        self.uses_stdout
    }

    pub fn write(&mut self, batch: &Profile) -> Result<()> {
        self.writers.iter_mut().try_for_each(|writer| writer.write(batch))
    }

    /// Completes the files, and returns the path and the size in bytes of each.
    pub fn finish(self) -> Result<Vec<(PathBuf, u64)>> {
        let mut files = Vec::new();
        for writer in self.writers {
            let mut file = writer.finish()?;
            file.sync()?;
            files.push(file);
        }
        files.into_iter().map(|file| Ok((file.path().to_owned(), file.commit()?))).collect()
    }
}

fn writer(format: Format, file: OutputFile, options: &WriteOptions) -> Result<Box<dyn Writer>> {
    ensure!(
        !(matches!(format, Format::PerfData | Format::Pprof) && file.is_terminal()),
        "cannot write a binary format to a terminal; redirect it, or try --format folded"
    );
    match format {
        Format::PerfData => Ok(Box::new(super::perf_data::PerfDataWriter::new(file)?)),
        Format::PerfScript => Ok(Box::new(super::perf_script::PerfScriptWriter::new(file))),
        Format::Folded => Ok(Box::new(super::folded::FoldedWriter::new(file, options))),
        Format::Pprof => Ok(Box::new(super::pprof::PprofWriter::new(file))),
        Format::Svg => Ok(Box::new(super::svg::SvgWriter::new(file, options))),
    }
}

fn format_by_name(path: &Path) -> Result<Format> {
    if let Some(ending) = [".parquet", ".html"].into_iter().find(|ending| ends_in(path, ending)) {
        bail!(
            "cannot write {}: {ending} output is not available in this version; \
             use .data, .txt, .folded, .pb.gz or .svg",
            path.display()
        );
    }
    Ok(Format::of(path).unwrap_or(Format::PerfData))
}

fn is_stdout(path: &Path) -> bool {
    path == "-" || path == "/dev/stdout"
}

fn refuse_repeats(paths: &[PathBuf]) -> Result<()> {
    let stdouts = paths.iter().filter(|path| is_stdout(path)).count();
    ensure!(stdouts < 2, "only one output can go to stdout; give the others a file with -o");
    let mut seen = HashSet::new();
    for path in paths {
        // A path that does not resolve gets a better message when it is opened.
        let target = file::resolve(path).unwrap_or_else(|_| path.clone());
        ensure!(
            seen.insert(target),
            "{} is given twice; give each -o its own file",
            path.display()
        );
    }
    Ok(())
}
