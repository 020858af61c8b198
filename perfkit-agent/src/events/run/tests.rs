use std::process::ExitCode;
use std::sync::Mutex;

use super::*;

#[derive(Default)]
struct Calls(Mutex<Vec<&'static str>>);

impl Calls {
    fn note(&self, call: &'static str) -> Result<()> {
        self.0.lock().unwrap().push(call);
        Ok(())
    }
}

impl Switch for Calls {
    fn before_launch(&self) -> Result<()> {
        self.note("launch")
    }
    fn enable(&self) -> Result<()> {
        self.note("enable")
    }
    fn disable(&self) -> Result<()> {
        self.note("disable")
    }
}

fn start(delay_ms: u64, duration_ms: Option<u64>, script: Option<&str>) -> (Run, Arc<Calls>) {
    let delay = Duration::from_millis(delay_ms);
    let schedule = Schedule { delay, duration: duration_ms.map(Duration::from_millis) };
    let command = script.map(|script| ["sh", "-c", script].map(OsString::from).to_vec());
    let calls = Arc::new(Calls::default());
    (Run::start(schedule, command.as_deref(), false, calls.clone()).unwrap(), calls)
}

#[tokio::test]
async fn the_duration_follows_the_delay_and_ends_the_command() {
    let before = monotonic_now();
    let (mut run, calls) = start(50, Some(30), Some("exec sleep 600"));
    let ending = run.ended().await.unwrap();
    let (enabled, disabled) = ending.enabled.unwrap();
    assert!(enabled - before >= 50_000_000 && disabled - enabled >= 30_000_000);
    assert_eq!(*calls.0.lock().unwrap(), ["launch", "enable", "disable"]);
    assert_eq!(ending.command.unwrap().exit_status(), Some(128 + libc::SIGTERM as u8));
}

#[tokio::test]
async fn the_status_is_the_commands_own_unless_its_time_was_up() {
    for (script, duration, status) in
        [("exit 7", None, 7), ("kill -9 $$", None, 137), ("exec sleep 600", Some(10), 0)]
    {
        let ending = start(0, duration, Some(script)).0.ended().await.unwrap();
        assert_eq!(ending.finish(), ExitCode::from(status), "{script}");
    }
}

#[tokio::test]
async fn a_command_that_ends_during_the_delay_is_explained() {
    let (mut run, calls) = start(600_000, None, Some("true"));
    let message = run.ended().await.unwrap().explain_if_never_enabled().unwrap_err().to_string();
    assert!(message.contains("sh ended") && message.contains("before the delay of 600s"));
    assert_eq!(*calls.0.lock().unwrap(), ["launch"]);
}

#[tokio::test]
async fn a_command_is_scheduled_as_it_would_be_without_perfkit() {
    // Fields 19, 40 and 41 are the nice value, the real-time priority and the policy.
    let probe = "cut -d' ' -f19,40,41 /proc/$$/stat; cat /proc/self/timerslack_ns";
    let plain = std::process::Command::new("sh").args(["-c", probe]).output().unwrap().stdout;
    let file = tempfile::NamedTempFile::new().unwrap();
    let script = format!("({probe}) > {}", file.path().display());
    start(0, None, Some(&script)).0.ended().await.unwrap().finish();
    assert_eq!(std::fs::read(file).unwrap(), plain);
}

#[tokio::test]
async fn the_run_ends_with_its_last_target() {
    for scope in [Scope::Processes, Scope::Threads] {
        let sleep = |time| std::process::Command::new("sleep").arg(time).spawn().unwrap();
        let mut children = ["0.01", "0.1"].map(sleep);
        let scope = scope(children.iter().map(|child| child.id()).collect());
        let ending = start(0, None, None).0.until_gone(&scope).ended().await.unwrap();
        assert_eq!(ending.cause, Cause::TargetsGone);
        assert!(children.iter_mut().all(|child| child.try_wait().unwrap().is_some()));
    }
}
