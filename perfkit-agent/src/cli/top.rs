//! `perfkit top`

use std::io::IsTerminal;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::sync::Notify;

use super::agent::DEFAULT_FREQUENCY;
use super::sampling::SamplingArgs;
use super::schedule::ScheduleArgs;
use super::target::TargetArgs;
use crate::agent::{Drains, Labels, Setup};
use crate::events::Run;
use crate::top::Screen;

#[derive(clap::Args)]
#[command(mut_arg("freq", |arg| arg.help("Samples a second on each CPU, or max [default: 99]")))]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,

    #[command(flatten)]
    schedule: ScheduleArgs,

    #[command(flatten)]
    sampling: SamplingArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let target = args.target.resolve()?;
    ensure!(
        std::io::stdout().is_terminal(),
        "top needs a terminal; for a pipe or a file, use perfkit agent --stdout"
    );
    let ending = super::block_on(async {
        let mut capture =
            args.sampling.open(args.sampling.check(1)?, &target, true, DEFAULT_FREQUENCY)?;
        let stop = Arc::new(Notify::new());
        let screen = Screen::new(stop.clone());
        let drains = Drains {
            every: Duration::from_secs(1),
            inline: false,
            health: Arc::default(),
            setup: Setup { labels: Labels::default(), open_sinks: Box::new(|| Ok(Vec::new())) },
            containers: None,
            lasting: vec![("top".into(), screen.sink())],
            reload: None,
            stop,
        };
        let (schedule, switch) = (args.schedule.into(), capture.switch());
        let start = || {
            let run = Run::start(schedule, target.command.as_deref(), false, switch)?;
            // Only now are signals caught, which would otherwise leave the terminal raw.
            screen.open()?;
            Ok(run.until_gone(&target.scope))
        };
        drains.run(&mut capture, start).await
    })?;
    ending.explain_if_never_enabled()?;
    Ok(ending.finish())
}
