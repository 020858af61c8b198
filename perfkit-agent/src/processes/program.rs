//! The program that a process runs, and the name of its service. Of a process's environment, only
//! `OTEL_SERVICE_NAME` is kept.

use std::rc::Rc;

use super::record::until_nul;
use crate::binaries::access::{read_link, read_of_process};
use crate::sys::status::Status;

/// How much of an environment is searched.
const MAX_ENVIRONMENT: u64 = 1 << 20;
/// That of a name in DNS, and so in Kubernetes.
const MAX_NAME: usize = 253;
/// An environment is empty in the middle of an exec, but it may also have nothing in it.
const TRIES: u8 = 2;

#[derive(Clone, Default)]
pub struct Program {
    /// The name of its file, without the folder.
    pub executable: Option<Rc<str>>,
    /// Its parent's, until its own has been read, which a short life may not allow.
    pub service: Option<Rc<str>>,
    pub is_kernel_thread: bool,
    /// The comm that it began with, if its exec was seen.
    comm: Option<[u8; 16]>,
    /// What the process ran before, whose counts may still be in the kernel.
    previous: Option<Rc<Program>>,
    tries: u8,
}

impl Program {
    /// The one that follows an exec.
    pub fn next(self, comm: [u8; 16]) -> Self {
        let service = self.service.clone();
        let previous = Some(Rc::new(Self { previous: None, ..self }));
        Self { service, comm: Some(comm), previous, ..Self::default() }
    }

    /// The first file that an exec maps is the program.
    pub fn mapped(&mut self, path: &[u8]) {
        if self.comm.is_some() && self.executable.is_none() {
            self.executable = file_name(path);
        }
    }

    /// Reads a process that began before perfkit, so that its children have something to inherit.
    pub fn read_if_unseen(&mut self, tid: u32) {
        if self.comm.is_none() {
            self.read(tid);
        }
    }

    pub fn read(&mut self, tid: u32) {
        if self.tries == TRIES {
            return;
        }
        self.tries += 1;
        if self.executable.is_none() {
            self.executable = read_link(tid, "exe").ok().and_then(|path| file_name(&path));
        }
        if self.executable.is_none() {
            self.is_kernel_thread |=
                tid == 0 || Status::read(tid).is_some_and(|it| it.is_kernel_thread());
            return;
        }
        match read_of_process(tid, "environ", MAX_ENVIRONMENT).as_deref() {
            Ok(all @ [_, ..]) => (self.service, self.tries) = (service(all), TRIES),
            // Unlike a process that has exited, this one still has its program.
            Ok([]) if self.tries == TRIES && read_link(tid, "exe").is_ok() => self.service = None,
            _ => {}
        }
    }

    /// The one that the process ran when it had this comm.
    pub fn named(&self, comm: &[u8]) -> &Self {
        let differs = |it: &Self| it.comm.is_some_and(|own| until_nul(&own) != until_nul(comm));
        let could_be = |it: &&Self| match (it.comm, &it.executable) {
            (None, Some(name)) => name.as_bytes().starts_with(until_nul(comm)),
            (comm, _) => comm.is_some() && !differs(it),
        };
        self.previous.as_deref().filter(|_| differs(self)).filter(could_be).unwrap_or(self)
    }
}

fn service(environment: &[u8]) -> Option<Rc<str>> {
    let mut variables = environment.split(|&byte| byte == 0);
    let value = variables.find_map(|it| it.strip_prefix(b"OTEL_SERVICE_NAME="))?;
    bounded_name(value).map(Rc::from)
}

fn file_name(path: &[u8]) -> Option<Rc<str>> {
    let path = path.strip_suffix(b" (deleted)").unwrap_or(path);
    bounded_name(path.rsplit(|&byte| byte == b'/').next()?).map(Rc::from)
}

/// A name that a process or a pod has chosen, cut to length and without control characters.
pub fn bounded_name(bytes: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(2 * MAX_NAME)]);
    let mut text = text.trim().replace(char::is_control, " ");
    text.truncate(text.floor_char_boundary(MAX_NAME));
    (!text.trim().is_empty()).then_some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn comm(name: &str) -> [u8; 16] {
        std::array::from_fn(|index| name.as_bytes().get(index).copied().unwrap_or(0))
    }

    #[test]
    fn only_the_one_variable_counts_and_it_is_bounded() {
        let found = |environment: &[u8]| service(environment).map(|it| it.to_string());
        assert_eq!(found(b"X_OTEL_SERVICE_NAME=a\0OTEL_SERVICE_NAME=b\0").as_deref(), Some("b"));
        assert_eq!(found(b"OTEL_SERVICE_NAME= \r\0A=OTEL_SERVICE_NAME=c\0"), None);
        assert_eq!(found(b"OTEL_SERVICE_NAME=a\x1b[2J\xff").as_deref(), Some("a [2J\u{fffd}"));
        let long = format!("OTEL_SERVICE_NAME={}", "é".repeat(9000));
        assert_eq!(found(long.as_bytes()), Some("é".repeat(126)));
    }

    #[test]
    fn samples_from_before_an_exec_keep_the_program_that_ran() {
        let mut shell = Program::default().next(comm("start.sh"));
        shell.mapped(b"/usr/bin/dash");
        let mut server = shell.next(comm("a-very-long-nam"));
        server.mapped(b"/srv/a-very-long-name-indeed (deleted)");
        server.mapped(b"/lib/ld.so");
        let executable = |name| server.named(&comm(name)).executable.as_deref().unwrap();
        assert_eq!(executable("start.sh"), "dash");
        assert_eq!(["a-very-long-nam", "renamed"].map(executable), ["a-very-long-name-indeed"; 2]);
    }
}
