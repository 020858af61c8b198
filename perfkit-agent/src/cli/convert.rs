//! `perfkit convert`: profiles in, profiles out.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::input::InputArgs;
use super::output::FormatArgs;
use crate::formats::Outputs;
use crate::profile::Profile;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,

    /// Where to write, in the format that the name stands for; - is stdout. May be repeated
    #[arg(short, long, value_name = "FILE", required = true, help_heading = "Output")]
    output: Vec<PathBuf>,

    #[command(flatten)]
    format: FormatArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let options = args.format.options(args.input.title());
    let mut outputs = Outputs::create(&args.output, args.format.format, &options)?;
    let mut seen = Seen::default();
    args.input.read(&mut |batch| {
        seen.add(&batch);
        outputs.write(&batch)
    })?;
    outputs.finish()?;
    seen.tell();
    Ok(ExitCode::SUCCESS)
}

/// What some formats have no place for: the samples of each event, and the lost ones by reason.
#[derive(Default)]
struct Seen {
    events: BTreeMap<Box<str>, u64>,
    lost: BTreeMap<Box<str>, u64>,
}

impl Seen {
    fn add(&mut self, batch: &Profile) {
        let add = |sums: &mut BTreeMap<Box<str>, u64>, name, count| {
            let sum = sums.entry(batch.texts[name].clone()).or_default();
            *sum = sum.saturating_add(count);
        };
        for run in batch.samples.chunk_by(|a, b| a.event == b.event) {
            let count = run.iter().map(|sample| sample.count).fold(0, u64::saturating_add);
            add(&mut self.events, batch.events[run[0].event].name, count);
        }
        batch.losses.iter().for_each(|loss| add(&mut self.lost, loss.reason, loss.count));
    }

    fn tell(mut self) {
        let list = |sums: &BTreeMap<Box<str>, u64>| {
            Vec::from_iter(sums.iter().map(|(name, count)| format!("{name} ({count})"))).join(", ")
        };
        self.events.remove("");
        if self.events.len() > 1 {
            log::info!("these events count together, unless -e picks one: {}", list(&self.events));
        }
        if !self.lost.is_empty() {
            log::warn!("the recording lost samples: {}", list(&self.lost));
        }
    }
}
