//! Keeps `CAP_SYS_ADMIN` out of an agent that was granted it only to open perf events.
//!
//! Debian's and Ubuntu's kernels have levels of `perf_event_paranoid` that `CAP_PERFMON` does not
//! pass. Events are opened for as long as the agent runs, for CPUs and cgroups that appear. So a
//! child keeps that one capability, under a seccomp filter that leaves it no other use for it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Mutex;

use bytemuck::{Pod, Zeroable};
use rustix::thread::{CapabilitySet as Caps, CapabilitySets, capabilities, set_capabilities};

use super::child::{Child, is_started_as};
use super::packet::{receive, send, sockets};
use super::sandbox;

const NAME: &str = "perfkit-events";
const MEMORY: u64 = 64 << 20;
const ATTR_BYTES: usize = size_of::<perf_event_open_sys::bindings::perf_event_attr>();

static OPENER: Mutex<Option<(OwnedFd, Child)>> = Mutex::new(None);

/// The arguments of `perf_event_open`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Request {
    pub attr: [u8; ATTR_BYTES],
    pub pid: i32,
    pub cpu: i32,
}

/// Gives up `CAP_SYS_ADMIN` for good, unless the kernel has no finer capabilities or this is
/// root, which could get it back. It must be called before any other thread exists.
pub fn drop_sys_admin(can_open_events: impl Fn() -> bool) -> io::Result<()> {
    let held = capabilities(None)?;
    let wanted = Caps::SYS_ADMIN | Caps::PERFMON | Caps::BPF | Caps::CHECKPOINT_RESTORE;
    if !held.effective.contains(wanted) || held.permitted.contains(Caps::DAC_OVERRIDE) {
        return Ok(());
    }
    let [effective, permitted, inheritable] =
        [held.effective, held.permitted, held.inheritable].map(|set| set - Caps::SYS_ADMIN);
    set_capabilities(None, CapabilitySets { effective, ..held })?;
    if !can_open_events() {
        let (ours, theirs) = sockets()?;
        let child = Child::start(NAME, theirs)?;
        // It answers once it is confined.
        receive(&ours, [&mut [0], &mut []])?;
        *OPENER.lock().expect("no other thread exists") = Some((ours, child));
    }
    Ok(set_capabilities(None, CapabilitySets { effective, permitted, inheritable })?)
}

/// Makes the call, here or in the child. With a cgroup's folder, `pid` is not used.
pub fn open(mut request: Request, cgroup: Option<BorrowedFd<'_>>) -> io::Result<OwnedFd> {
    let opener = OPENER.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
    let Some((socket, _)) = &*opener else {
        drop(opener);
        return call(request, cgroup);
    };
    if request.pid == 0 {
        request.pid = rustix::thread::gettid().as_raw_nonzero().get();
    }
    let mut errno = [0; 4];
    let answer = send(socket, [bytemuck::bytes_of(&request), &[]], cgroup)
        .and_then(|()| receive(socket, [&mut errno, &mut []]))
        .map_err(|_| io::Error::other(format!("{NAME} has ended; restart the agent")))?;
    answer.1.ok_or_else(|| match i32::from_ne_bytes(errno) {
        0 => rustix::io::Errno::MFILE.into(),
        errno => io::Error::from_raw_os_error(errno),
    })
}

fn call(mut request: Request, cgroup: Option<BorrowedFd<'_>>) -> io::Result<OwnedFd> {
    use std::os::fd::{AsRawFd, FromRawFd};

    use perf_event_open_sys::bindings::{PERF_FLAG_FD_CLOEXEC, PERF_FLAG_PID_CGROUP};

    let (pid, flags) = cgroup.map_or((request.pid, 0), |it| (it.as_raw_fd(), PERF_FLAG_PID_CGROUP));
    let flags = (flags | PERF_FLAG_FD_CLOEXEC).into();
    let attr = request.attr.as_mut_ptr().cast();
    // SAFETY: only the kernel follows `attr`, at any alignment, and it writes only the size there.
    let fd = unsafe { perf_event_open_sys::perf_event_open(attr, pid, request.cpu, -1, flags) };
    // SAFETY: the kernel has just made this descriptor, and nothing else owns it.
    super::check(fd).map(|fd| unsafe { OwnedFd::from_raw_fd(fd) })
}

/// If this process was started as the child, opens events until the agent ends, and returns true.
pub fn serve_if_opener() -> bool {
    is_started_as(NAME) && {
        let _ = serve(io::stdin().as_fd());
        true
    }
}

fn serve(socket: BorrowedFd<'_>) -> io::Result<()> {
    sandbox::drop_privileges(MEMORY, Caps::SYS_ADMIN)?;
    let calls = [libc::SYS_perf_event_open, libc::SYS_sendmsg];
    sandbox::filter_system_calls(&calls).map_err(io::Error::other)?;
    send(socket, [&[1], &[]], None)?;
    loop {
        let mut request = Request::zeroed();
        let (_, cgroup) = receive(socket, [bytemuck::bytes_of_mut(&mut request), &mut []])?;
        let event = call(request, cgroup.as_ref().map(AsFd::as_fd));
        let errno = event.as_ref().err().and_then(io::Error::raw_os_error).unwrap_or(0);
        send(socket, [&errno.to_ne_bytes(), &[]], event.as_ref().ok().map(AsFd::as_fd))?;
    }
}
