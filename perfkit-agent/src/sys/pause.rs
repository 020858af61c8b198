//! Holding a command between its fork and its exec.

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

/// Spawns a command, which calls exec only once `prepare` has had its pid and has succeeded.
pub fn spawn_paused<E: Send + From<io::Error>>(
    mut command: Command,
    prepare: impl FnOnce(u32) -> Result<(), E> + Send,
) -> Result<io::Result<Child>, E> {
    let (mut ours, mut theirs) = UnixStream::pair()?;
    let inherited = ours.as_raw_fd();
    let wait = move || {
        // SAFETY: this is the child's own copy, which would keep it from seeing the other end close.
        unsafe { libc::close(inherited) };
        theirs.write_all(&std::process::id().to_ne_bytes())?;
        theirs.read_exact(&mut [0])
    };
    // SAFETY: between fork and exec, `wait` only makes system calls: no allocation and no lock.
    unsafe { command.pre_exec(wait) };
    std::thread::scope(|scope| {
        // `spawn` returns only after the exec.
        let helper = scope.spawn(move || {
            let mut pid = [0; 4];
            if ours.read_exact(&mut pid).is_ok() {
                prepare(u32::from_ne_bytes(pid))?;
                ours.write_all(&[1])?;
            }
            Ok(())
        });
        let child = command.spawn();
        drop(command);
        helper.join().expect("preparing does not panic").map(|()| child)
    })
}
