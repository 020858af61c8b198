//! The flags that say how to write a profile.

use crate::formats::{Format, WriteOptions};
use crate::profile::Weight;

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct FormatArgs {
    /// The format of every output, whatever its name
    #[arg(long)]
    pub format: Option<Format>,

    #[command(flatten)]
    weight: WeightArgs,

    /// In folded stacks, mark kernel, JIT and inlined frames with _[k], _[j] and _[i]
    #[arg(long)]
    annotate: bool,
}

impl FormatArgs {
    pub fn options(&self, title: String) -> WriteOptions {
        WriteOptions { weight: self.weight.weight, annotate: self.annotate, title }
    }
}

#[derive(clap::Args)]
pub struct WeightArgs {
    /// What a sample weighs
    #[arg(long, value_enum, default_value_t, help_heading = "Output")]
    pub weight: Weight,
}
