//! The flags that say how to write a profile.

use crate::formats::{Format, Weight, WriteOptions};

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct FormatArgs {
    /// The format of every output, whatever its name
    #[arg(long)]
    pub format: Option<Format>,

    /// What folded stacks and flame graphs add up
    #[arg(long, value_enum, default_value_t)]
    weight: Weight,

    /// In folded stacks, mark kernel, JIT and inlined frames with _[k], _[j] and _[i]
    #[arg(long)]
    annotate: bool,
}

impl FormatArgs {
    pub fn options(&self, title: String) -> WriteOptions {
        WriteOptions { weight: self.weight, annotate: self.annotate, title }
    }
}
