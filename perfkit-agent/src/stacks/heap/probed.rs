//! Which processes have their allocators probed, and with what.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;

use super::allocator::{Allocator, is_jvm};
use super::go::GoHeap;
use crate::arch::NATIVE;
use crate::binaries::Binary;
use crate::binaries::mappings::Region;
use crate::doctor::kernel_version;
use crate::events::find_program;
use crate::processes::{Processes, until_nul};
use crate::profile::Map;
use crate::sources::Probes;
use crate::sys::status::Status;

const MAX_FILES: usize = 1 << 12;

#[derive(Default)]
pub struct Member {
    /// It has a collector, whose figures stand in for all others.
    pub is_managed: bool,
    pub has_allocator: bool,
    pub has_exited: bool,
    pub is_killed: bool,
}

pub struct Probed {
    pub probes: Arc<Probes>,
    pub members: Map<u32, Member>,
    /// Whether any process has had an allocator.
    pub has_found: bool,
    /// By the file's id, and whether returns may be hooked.
    allocators: Map<(u64, bool), Rc<Allocator>>,
    is_cheap: bool,
    kernel: [u32; 3],
}

impl Probed {
    pub fn new(probes: Arc<Probes>, is_cheap: bool) -> Self {
        let kernel = kernel_version("/proc".as_ref()).unwrap_or_default();
        let (members, allocators) = Default::default();
        Self { probes, members, has_found: false, allocators, is_cheap, kernel }
    }

    pub fn allocator(&mut self, binary: &Binary, hooks: bool) -> Rc<Allocator> {
        // An agent must not keep a file open for good.
        if self.allocators.len() >= MAX_FILES || self.is_cheap {
            self.allocators.clear();
        }
        let find = || Rc::new(Allocator::of(binary, hooks));
        self.allocators.entry((binary.id.number(), hooks)).or_insert_with(find).clone()
    }

    fn can_hook(&self, tid: u32) -> bool {
        Status::read(tid).is_some_and(|status| (NATIVE.can_hook_returns)(self.kernel, &status))
    }

    /// Readies the probes of a command and of its libraries, or for a script those of the shell.
    pub fn prepare_launch(&mut self, program: &OsStr) {
        let Some(program) = find_program(program).filter(|_| !self.is_cheap) else { return };
        let open = |path: &Path| Binary::at(path).ok().filter(|it| it.elf().machine != 0);
        let Some(program) = open(&program).or_else(|| open("/bin/sh".as_ref())) else { return };
        let (listed, hooks) =
            (listed_by_loader(&program).unwrap_or_default(), self.can_hook(std::process::id()));
        let libraries =
            listed.lines().filter_map(|line| line.rsplit_once(" (0x")?.0.rsplit("=> ").next());
        let libraries = libraries.filter_map(|path| open(path.trim().as_ref()));
        for binary in (!is_go(&program)).then(|| libraries.chain([program])).into_iter().flatten() {
            let sites = self.allocator(&binary, hooks).sites.clone();
            sites.into_iter().for_each(|sites| self.probes.keep_for_launch(sites));
        }
    }

    /// Looks at code that a member has mapped, `since` some time or else before the recording.
    pub fn meet(
        &mut self,
        (pid, tid): (u32, u32),
        region: &Region,
        since: Option<u64>,
        processes: &mut Processes,
    ) -> Result<Option<GoHeap>> {
        let Some(path) = region.file.as_ref().map(|file| &*file.path) else { return Ok(None) };
        let is_passed_over = self.is_cheap || self.members.entry(pid).or_default().is_managed;
        let is_jvm = is_jvm(path);
        if is_passed_over && !is_jvm && !crate::runtimes::may_be_in(path) {
            return Ok(None);
        }
        let file = processes.files.of(tid, region);
        let Some((file, binary)) =
            file.and_then(|it| Some((it, processes.files.binary(it)?.clone())))
        else {
            return Ok(None);
        };
        let (is_go, member) = (is_go(&binary), self.members.entry(pid).or_default());
        if (is_go || is_jvm) && !std::mem::replace(&mut member.is_managed, true) {
            member.has_allocator = false;
            if since.is_some() {
                self.probes.detach(pid);
            }
        } else if is_passed_over && !is_jvm {
            return Ok(None);
        }
        if is_go {
            let heap = GoHeap::new(tid, region, file, binary);
            self.found(pid, heap.is_some());
            return Ok(heap);
        }
        let allocator = self.allocator(&binary, self.can_hook(tid));
        self.found(pid, allocator.allocates);
        let lacking =
            "a JVM has no symbols, so its allocations cannot be sampled; install its debug package";
        crate::notice::warn_once((is_jvm && !allocator.allocates).then(|| lacking.into()));
        match (allocator.sites.clone(), since) {
            (Some(sites), Some(since)) => self.probes.attach_soon(pid, sites, since),
            (Some(sites), None) => self.probes.attach(pid, &sites)?,
            (None, _) => {}
        }
        Ok(None)
    }

    fn found(&mut self, pid: u32, has_allocator: bool) {
        self.members.entry(pid).or_default().has_allocator |= has_allocator;
        self.has_found |= has_allocator;
    }
}

fn is_go(binary: &Binary) -> bool {
    binary.elf().section(".go.buildinfo").is_some()
}

/// What `ldd` would print. The command is about to run that loader anyway.
fn listed_by_loader(program: &Binary) -> Option<String> {
    let section = program.elf().section(".interp")?;
    let path = program.read(section.offset, section.size)?;
    let mut loader = Command::new(OsStr::from_bytes(until_nul(&path)));
    let listed = loader.args(["--list", &program.path]).stdin(Stdio::null()).output().ok()?;
    Some(String::from_utf8_lossy(&listed.stdout).into_owned())
}
