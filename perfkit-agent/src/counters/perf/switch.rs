//! Turning perf's counting on and off at the moments that a run chooses.
//!
//! perf never launches the user's command, which so keeps its terminal, stderr and exit status.
//! It follows the thread that is about to fork the command. Its own command is a shell that prints
//! a comment once the counters are open, and ends with its stdin: so also if perfkit is killed.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::ChildStdin;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::fs::{CWD, Mode, mkfifoat};
use tempfile::TempDir;
use tokio::sync::mpsc::UnboundedSender;

use super::process::Perf;
use crate::events::Switch;
use crate::sys::monotonic_now;

const WORKLOAD: [&str; 4] = ["--", "/bin/sh", "-c", "echo '# counting'; read line; exit 0"];

pub enum News {
    Enabled,
    Line(String),
    /// perf has closed its output.
    Closed,
}

pub struct PerfSwitch {
    pub words: Vec<String>,
    pub follows_command: bool,
    pub is_delayed: bool,
    /// How long perf may take to open its counters.
    pub time_limit: Duration,
    pub news: UnboundedSender<News>,
    pub state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    pub perf: Option<Perf>,
    /// Monotonic nanoseconds at which perf began its own clock, began counting, and was stopped.
    pub started: u64,
    pub enabled: u64,
    pub disabled: u64,
    stdin: Option<ChildStdin>,
    control: Option<(File, TempDir)>,
}

impl PerfSwitch {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn start(&self, state: &mut State, mut words: Vec<String>) -> Result<()> {
        if self.follows_command {
            words.extend(["-t".into(), rustix::thread::gettid().as_raw_nonzero().to_string()]);
        }
        words.extend(WORKLOAD.map(String::from));
        let mut perf = Perf::start(&words)?;
        perf.await_output(self.time_limit)?;
        state.started = monotonic_now();
        state.stdin = perf.child.stdin.take();
        let stdout = perf.child.stdout.take().context("perf has no stdout")?;
        let mut lines = BufReader::new(stdout).lines().map_while(Result::ok);
        let Some(first) = lines.next() else {
            // Failing here keeps the command from being launched.
            perf.finish(self.time_limit, "exit")?;
            anyhow::bail!("perf printed no counts; try --backend native");
        };
        state.perf = Some(perf);
        let news = self.news.clone();
        std::thread::spawn(move || {
            let all = [first].into_iter().chain(lines).map(News::Line);
            all.chain([News::Closed]).try_for_each(|it| news.send(it))
        });
        Ok(())
    }
}

impl Switch for PerfSwitch {
    fn before_launch(&self) -> Result<()> {
        if !(self.follows_command && self.is_delayed) {
            return Ok(());
        }
        // Only children that are forked later inherit counters, so perf has to start now, disabled.
        let folder = TempDir::with_prefix("perfkit-").context("cannot make a temporary folder")?;
        let path = folder.path().join("control");
        mkfifoat(CWD, &path, Mode::RUSR | Mode::WUSR).context("cannot make a FIFO for perf")?;
        let mut state = self.state();
        state.control = Some((File::options().read(true).write(true).open(&path)?, folder));
        let disabled = ["--delay=-1".into(), format!("--control=fifo:{}", path.display())];
        self.start(&mut state, [&self.words[..], &disabled].concat())
    }

    fn enable(&self) -> Result<()> {
        let mut state = self.state();
        match &mut state.control {
            Some((fifo, _)) => fifo.write_all(b"enable\n").context("cannot tell perf to count")?,
            None => self.start(&mut state, self.words.clone())?,
        }
        state.enabled = if state.control.is_some() { monotonic_now() } else { state.started };
        let _ = self.news.send(News::Enabled);
        Ok(())
    }

    fn disable(&self) -> Result<()> {
        let mut state = self.state();
        state.stdin = None;
        state.disabled = monotonic_now();
        Ok(())
    }
}
