//! Other kernels, booted under QEMU. Whatever concerns a whole machine is done only in there.

use std::sync::Mutex;

use super::{Lab, Stacks};

const BOOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/e2e/harness/guest.sh");

impl Lab {
    /// Runs a script that has to succeed, with busybox, perfkit, these programs, and the files in
    /// `extra/`. What it leaves in its folder, with its `stdout` and `stderr`, comes to this one.
    pub fn boot(&self, kernel: &str, cpus: u32, programs: &str, script: &str) -> Option<()> {
        let guests = self.installed("guests/done")?.replace("/done", "");
        self.write("guest.sh", script);
        self.run(&format!("sh {BOOT} {guests} {kernel} {cpus} bin/perfkit {programs}"));
        assert_eq!(self.read("status"), "0\n", "on {kernel}: {}", self.read("stderr"));
        Some(())
    }

    pub fn stacks(&self, folded: &str) -> Stacks {
        Stacks::parse(&self.read(folded))
    }
}

/// Tests each kernel on a thread of its name, two at a time, since an emulated one is slow.
pub fn on_each(kernels: &[&str], test: fn(&str) -> Option<()>) {
    let waiting = Mutex::new(kernels.iter());
    let next = || waiting.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                while let Some(&kernel) = next() {
                    let thread = std::thread::Builder::new().name(format!("Linux {kernel}"));
                    thread.spawn_scoped(scope, move || test(kernel)).unwrap().join().unwrap();
                }
            });
        }
    });
}
