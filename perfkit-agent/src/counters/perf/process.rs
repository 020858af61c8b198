//! A running perf, which never outlives its owner.

use std::fs::File;
use std::io::{ErrorKind, Read, Seek};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open};

use crate::sys::process::catch_interrupts;

/// Short enough that the whole answer, with the message, comes within 5 s.
const PROBE: Duration = Duration::from_millis(4500);
/// As much of perf's stderr as an error quotes.
const QUOTED: u64 = 2048;

/// The leader of a process group. Dropping it kills the group.
pub struct Perf {
    pub child: Child,
    /// Readable once perf has exited. Until it is reaped, no other group can take its id.
    exit: OwnedFd,
    stderr: File,
}

/// Fails, saying why, unless there is a perf that runs.
pub fn probe() -> Result<()> {
    let perf = Perf::start(&["--version".to_owned()])?;
    perf.finish(PROBE, "answer `perf --version`")
        .context("perf is not usable; repair it, or try --backend native")
}

impl Perf {
    pub fn start(arguments: &[String]) -> Result<Self> {
        catch_interrupts().context("cannot catch signals")?;
        let stderr = File::from(rustix::fs::memfd_create("perf", rustix::fs::MemfdFlags::CLOEXEC)?);
        let mut command = Command::new("perf");
        command.args(arguments).env("LC_ALL", "C").process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr.try_clone()?);
        let mut child = command.spawn().map_err(|error| match error.kind() {
            ErrorKind::NotFound => anyhow!(
                "cannot run perf: it is not found on PATH; install it (linux-perf, linux-tools or \
                 perf), or try --backend native"
            ),
            _ => anyhow!("cannot run perf: {error}"),
        })?;
        match pidfd_open(Pid::from_child(&child), PidfdFlags::empty()) {
            Ok(exit) => Ok(Self { child, exit, stderr }),
            Err(error) => {
                kill(&mut child);
                Err(error).context("cannot watch perf")
            }
        }
    }

    /// Waits until perf has printed something or exited.
    pub fn await_output(&mut self, limit: Duration) -> Result<()> {
        let stdout = self.child.stdout.as_ref().context("perf has no stdout")?;
        let waited = wait(stdout, limit, "start counting");
        waited.map_err(|error| self.with_stderr(&error.to_string()))
    }

    /// Waits for perf to exit with success. `what` is what it would then have done.
    pub fn finish(mut self, limit: Duration, what: &str) -> Result<()> {
        wait(&self.exit, limit, what).map_err(|error| self.with_stderr(&error.to_string()))?;
        kill(&mut self.child);
        let status = self.child.wait().context("cannot wait for perf")?;
        ensure!(status.success(), self.with_stderr(&format!("perf failed ({status})")));
        Ok(())
    }

    /// An error that ends with what perf has said, on one line.
    pub fn with_stderr(&mut self, problem: &str) -> anyhow::Error {
        let mut said = Vec::new();
        // Without the quotation, the problem is still worth reporting.
        let _ =
            self.stderr.rewind().and_then(|()| (&self.stderr).take(QUOTED).read_to_end(&mut said));
        match Vec::from_iter(String::from_utf8_lossy(&said).split_whitespace()).join(" ") {
            said if said.is_empty() => anyhow!("{problem}"),
            said => anyhow!("{problem}; it said: {said}"),
        }
    }
}

fn wait(ready: impl AsFd, limit: Duration, what: &str) -> Result<()> {
    let interrupt = catch_interrupts()?;
    let mut fds = [PollFd::new(&ready, PollFlags::IN), PollFd::new(&interrupt, PollFlags::IN)];
    let (limit_spec, moment) = (limit.try_into()?, Duration::from_millis(500).try_into()?);
    if retry_on_intr(|| poll(&mut fds, Some(&limit_spec)))? == 0 {
        bail!("perf timed out: it did not {what} within {limit:?}, and was killed");
    }
    // After Ctrl-C, a perf that works is about to deliver its counts.
    let is_ready = retry_on_intr(|| poll(&mut fds[..1], Some(&moment)))? > 0;
    ensure!(is_ready, "interrupted while waiting for perf to {what}, so it was killed");
    Ok(())
}

fn kill(leader: &mut Child) {
    // This asks without reaping, and fails once the id may be another's.
    let id = Pid::from_child(leader);
    let options = rustix::process::WaitIdOptions::EXITED
        | rustix::process::WaitIdOptions::NOHANG
        | rustix::process::WaitIdOptions::NOWAIT;
    if rustix::process::waitid(rustix::process::WaitId::Pid(id), options).is_ok() {
        let _ = kill_process_group(id, Signal::KILL);
    }
}

impl Drop for Perf {
    fn drop(&mut self) {
        kill(&mut self.child);
        // A perf that is stuck in the kernel must not hold up its owner.
        let moment = rustix::event::Timespec { tv_sec: 0, tv_nsec: 300_000_000 };
        let _ = poll(&mut [PollFd::new(&self.exit, PollFlags::IN)], Some(&moment));
        let _ = self.child.try_wait();
    }
}
