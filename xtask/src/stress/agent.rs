//! An agent under stress, as seen from outside.

use std::fs::{self, File};
use std::io::Read;
use std::process::Child;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{
    Pid, PidfdFlags, PidfdGetfdFlags, Signal, kill_process, pidfd_getfd, pidfd_open,
};

use crate::bench::{Held, Setting, Tree};

pub struct Agent {
    child: Child,
    cgroup: Tree,
    /// Copies of the descriptors of its sampling events.
    events: Vec<File>,
}

/// What it holds at one time.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub bytes: u64,
    pub descriptors: u64,
}

/// An event's count, and the nanoseconds for which it has been enabled.
fn read(mut event: &File) -> Result<[u64; 2]> {
    let mut bytes = [0; 32];
    ensure!(event.read(&mut bytes)? >= 16, "an event has no time");
    Ok([0, 1].map(|word| u64::from_ne_bytes(bytes.as_chunks().0[word])))
}

impl Agent {
    /// Waits until it samples. Its lines go to the file `rows`.
    pub fn start(setting: &Setting, flags: &str) -> Result<Self> {
        let cgroup = Tree::new(&format!("perfkit-stressed-{}", std::process::id()), 1)?;
        let mut command = setting.command("sh", "-ec");
        command.arg(format!(r#"echo $$ > "$0/cgroup.procs"; exec "$1" agent {flags}"#));
        command.arg(cgroup.child(0)).arg(setting.perfkit);
        let child = command.stdout(File::create(setting.scratch.join("rows"))?).spawn()?;
        let mut agent = Self { child, cgroup, events: Vec::new() };
        while setting.scratch.join("rows").metadata()?.len() == 0 {
            ensure!(agent.child.try_wait()?.is_none(), "the agent did not start");
            std::thread::sleep(Duration::from_millis(100));
        }
        let process = pidfd_open(Pid::from_child(&agent.child), PidfdFlags::empty())?;
        let mut numbers = Vec::new();
        for entry in fs::read_dir(format!("/proc/{}/fd", agent.child.id()))?.flatten() {
            if entry.path().read_link().is_ok_and(|to| to.as_os_str() == "anon_inode:[perf_event]")
            {
                numbers.push(entry.file_name().to_string_lossy().parse()?);
            }
        }
        // The sampling events are the first that it opens, and those of --counters count too.
        numbers.sort();
        for number in numbers {
            let event = pidfd_getfd(&process, number, PidfdGetfdFlags::empty())?.into();
            if read(&event)?[0] > 0 {
                agent.events.push(event);
            }
        }
        agent.events.truncate(std::thread::available_parallelism()?.get());
        Ok(agent)
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    /// Its own, its workers' and its maps'.
    pub fn usage(&self) -> Result<Usage> {
        let mut held = Held::default();
        held.observe(self.child.id());
        let descriptors = fs::read_dir(format!("/proc/{}/fd", self.child.id()));
        Ok(Usage {
            bytes: self.cgroup.resident_bytes(0)? + held.peak_bytes,
            descriptors: descriptors.context("the agent has ended")?.count() as u64,
        })
    }

    /// Ends it, and returns the time for which its events were enabled, on all CPUs together.
    pub fn finish(mut self) -> Result<Duration> {
        self.signal(Signal::TERM)?;
        let status = self.child.wait()?;
        ensure!(status.success(), "the agent failed: {status}");
        self.events.iter().map(|event| Ok(Duration::from_nanos(read(event)?[1]))).sum()
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
