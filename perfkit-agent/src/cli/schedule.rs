//! The flags that say when to measure.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::time;
use crate::events::Schedule;

#[derive(clap::Args)]
#[command(next_help_heading = "Schedule")]
pub struct ScheduleArgs {
    /// Start measuring this long after the command starts, such as 1.5s; a bare number is
    /// milliseconds
    #[arg(short = 'D', long, value_name = "TIME", value_parser = time::milliseconds)]
    #[arg(allow_negative_numbers = true)]
    delay: Option<Duration>,

    /// Measure for this long, then end a launched command; a bare number is seconds
    #[arg(long, value_name = "TIME", value_parser = duration, allow_negative_numbers = true)]
    duration: Option<Duration>,
}

fn duration(text: &str) -> Result<Duration> {
    let duration = time::seconds(text)?;
    ensure!(!duration.is_zero(), "nothing would be measured; leave it out to run until Ctrl-C");
    Ok(duration)
}

impl From<ScheduleArgs> for Schedule {
    fn from(args: ScheduleArgs) -> Self {
        Self { delay: args.delay.unwrap_or_default(), duration: args.duration }
    }
}
