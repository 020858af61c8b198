//! The flags that say what to measure.

use std::ffi::OsString;

use anyhow::Result;
use clap::ValueHint;

use crate::events::{Cgroup, Scope, Target, parse_cpu_list};

#[derive(clap::Args)]
#[command(next_help_heading = "Target")]
pub struct TargetArgs {
    /// The whole machine (the default without a command)
    #[arg(short = 'a', long)]
    all_cpus: bool,

    /// Running processes, with their threads and descendants
    #[arg(short, long, value_name = "PID,…", value_delimiter = ',')]
    #[arg(conflicts_with_all = ["tid", "cgroup"])]
    pid: Vec<u32>,

    /// Running threads, with the threads and children that they start
    #[arg(short, long, value_name = "TID,…", value_delimiter = ',', conflicts_with = "cgroup")]
    tid: Vec<u32>,

    /// Cgroups and their descendants, by path under the cgroup root or by full path
    #[arg(short = 'G', long, alias = "for-each-cgroup", value_name = "CGROUP,…")]
    #[arg(value_delimiter = ',')]
    cgroup: Vec<String>,

    /// Only these CPUs, such as 0-3,7; implies -a unless -p, -t or -G is given
    #[arg(short = 'C', long, value_name = "CPUS", value_parser = parse_cpu_list)]
    cpu: Option<CpuList>,

    /// Leave out the children of a command or of -p, and all that the threads of -t start
    #[arg(short = 'i', long)]
    no_inherit: bool,

    /// A command to launch and measure; beside another target, it only sets how long to run
    #[arg(trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

/// Under this name, clap takes the list as one value and not as a repeated flag.
type CpuList = Vec<u32>;

impl TargetArgs {
    /// Checks the target against the machine. As in perf, -p, -t and -G narrow -a.
    pub fn resolve(self) -> Result<Target> {
        let scope = if !self.pid.is_empty() {
            Scope::processes(&self.pid)?
        } else if !self.tid.is_empty() {
            Scope::threads(&self.tid)?
        } else if !self.cgroup.is_empty() {
            Scope::Cgroups(Cgroup::find_all(&self.cgroup)?)
        } else if self.all_cpus || self.cpu.is_some() || self.command.is_empty() {
            Scope::Machine
        } else {
            Scope::Command
        };
        Ok(Target { inherits: !self.no_inherit, ..Target::new(scope, self.cpu, self.command)? })
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args, FromArgMatches};

    use super::*;

    fn target(line: &str) -> Result<Target> {
        let parser = TargetArgs::augment_args(clap::Command::new("test").no_binary_name(true));
        let matches = parser.try_get_matches_from(line.split_whitespace())?;
        TargetArgs::from_arg_matches(&matches)?.resolve()
    }

    #[test]
    fn a_command_is_the_target_only_when_it_stands_alone() {
        let pid = std::process::id();
        assert_eq!(target("").unwrap().scope, Scope::Machine);
        assert_eq!(target("ls -a").unwrap().scope, Scope::Command);
        assert_eq!(target("-a ls").unwrap().scope, Scope::Machine);
        assert_eq!(target("-C 0 -- ls").unwrap().scope, Scope::Machine);
        let narrowed = target(&format!("-p {pid},{pid} -C 0 ls -l")).unwrap();
        assert_eq!(narrowed.scope, Scope::Processes(vec![pid]));
        assert_eq!(narrowed.cpus, [0]);
        assert_eq!(narrowed.command.unwrap(), ["ls", "-l"]);
    }

    #[test]
    fn what_does_not_exist_is_named() {
        for (line, cause) in [
            ("-p 4999999", "no process 4999999"),
            ("-t 4999999", "no thread 4999999"),
            ("-C 60000", "no CPU 60000"),
            ("no-such-program", "no-such-program: it is not on PATH"),
            ("/etc/passwd", "not executable"),
            ("--no-such-flag ls", "unexpected argument"),
        ] {
            let message = target(line).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
