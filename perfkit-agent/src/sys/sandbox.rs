//! Confines a child of perfkit to its memory and the descriptors that it is given.

use std::collections::BTreeMap;
use std::io;

use rustix::process::{self, DumpableBehavior, Resource, Rlimit, Signal};
use rustix::thread::{self, CapabilitySet, CapabilitySets};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

/// What the standard library needs to compute, and to use a socket and open files.
const ALLOWED: &[libc::c_long] = &[
    libc::SYS_brk,
    libc::SYS_clock_gettime,
    libc::SYS_close,
    libc::SYS_exit,
    libc::SYS_exit_group,
    libc::SYS_futex,
    libc::SYS_getpid,
    libc::SYS_getrandom,
    libc::SYS_gettid,
    libc::SYS_madvise,
    libc::SYS_mmap,
    libc::SYS_mprotect,
    libc::SYS_mremap,
    libc::SYS_munmap,
    libc::SYS_pread64,
    libc::SYS_read,
    libc::SYS_recvfrom,
    libc::SYS_recvmsg,
    libc::SYS_restart_syscall,
    libc::SYS_rt_sigaction,
    libc::SYS_rt_sigprocmask,
    libc::SYS_rt_sigreturn,
    libc::SYS_sendto,
    libc::SYS_write,
];

/// Leaves the process the capabilities `kept`, no way to gain more, and `memory` bytes. It ends with
/// the thread that started it.
pub fn drop_privileges(memory: u64, kept: CapabilitySet) -> io::Result<()> {
    thread::set_no_new_privs(true)?;
    thread::set_capabilities(
        None,
        CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() },
    )?;
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    thread::set_name(c"perfkit")?;
    std::env::set_current_dir("/")?;
    for (resource, limit) in [(Resource::Data, memory), (Resource::Core, 0)] {
        let limit =
            Some(process::getrlimit(resource).maximum.map_or(limit, |most| most.min(limit)));
        process::setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
    }
    Ok(())
}

/// From now on, a system call of the calling thread fails with `EPERM`, unless it is among those
/// above or `also`.
pub fn filter_system_calls(also: &[libc::c_long]) -> Result<(), seccompiler::Error> {
    let with_argument = |index, value| {
        let condition =
            SeccompCondition::new(index, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, value)?;
        SeccompRule::new(vec![condition])
    };
    let mut rules = BTreeMap::from_iter(ALLOWED.iter().chain(also).map(|&call| (call, Vec::new())));
    // `abort` signals the process itself, and a debug build checks each descriptor that it closes.
    rules.insert(libc::SYS_tgkill, vec![with_argument(0, std::process::id().into())?]);
    rules.insert(libc::SYS_fcntl, vec![with_argument(1, libc::F_GETFD as u64)?]);
    let (refuse, machine) = (SeccompAction::Errno(libc::EPERM as u32), std::env::consts::ARCH);
    let filter = SeccompFilter::new(rules, refuse, SeccompAction::Allow, machine.try_into()?)?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?)
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind::PermissionDenied;
    use std::os::unix::fs::FileExt;

    #[test]
    fn a_filtered_thread_can_read_its_files_and_reach_nothing_else() {
        let file = std::fs::File::open("/proc/self/exe").unwrap();
        let filtered = std::thread::spawn(move || {
            super::filter_system_calls(&[]).unwrap();
            let refusals = [
                std::fs::File::open("/proc/self/exe").err(),
                std::os::unix::net::UnixStream::pair().err(),
                rustix::process::test_kill_process(rustix::process::getpid()).err().map(Into::into),
            ];
            (file.read_at(&mut [0; 4], 0).ok(), refusals.map(|it| it.map(|error| error.kind())))
        });
        assert_eq!(filtered.join().unwrap(), (Some(4), [Some(PermissionDenied); 3]));
    }
}
