//! The flags that name the profiles to read.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::formats;
use crate::profile::Profile;

#[derive(clap::Args)]
pub struct InputArgs {
    /// perf.data, `perf script` text, folded stacks or pprof, gzipped or not; - is stdin
    /// [default: perf.data]
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,

    /// An input, as perf names it
    #[arg(short, long, value_name = "INPUT")]
    input: Vec<PathBuf>,
}

impl InputArgs {
    pub fn paths(&self) -> Vec<&Path> {
        let paths: Vec<_> = self.input.iter().chain(&self.inputs).map(PathBuf::as_path).collect();
        if paths.is_empty() { vec![Path::new("perf.data")] } else { paths }
    }

    /// The inputs' names, for a title.
    pub fn title(&self) -> String {
        Vec::from_iter(self.paths().iter().map(|path| path.display().to_string())).join(", ")
    }

    /// Hands over the batches of each input in turn.
    pub fn read(&self, each: &mut dyn FnMut(Profile) -> Result<()>) -> Result<()> {
        let paths = self.paths();
        let stdins = paths.iter().filter(|&&path| path == "-").count();
        ensure!(stdins < 2, "stdin can be read only once; give - once");
        paths.into_iter().try_for_each(|path| formats::read(path, each))
    }
}
