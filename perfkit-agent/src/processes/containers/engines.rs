//! Where container engines keep their records. No engine's socket is used, since each grants root.

use std::io::Read;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use super::records::{self, Container};
use crate::binaries::Root;
use crate::binaries::access::Subject;

const MAX_BYTES: u64 = 16 << 20;
/// Its own, and those of k3s and RKE2, k0s and MicroK8s.
const CONTAINERD_STATES: [&str; 4] = [
    "/run/containerd",
    "/run/k3s/containerd",
    "/run/k0s/containerd",
    "/var/snap/microk8s/common/run/containerd",
];

#[derive(Clone)]
struct Place {
    /// Whether it is under the root of the host's first process, and not perfkit's own.
    on_host: bool,
    /// `{id}` stands for the container's.
    path: String,
    parse: fn(&[u8], &str) -> Option<Container>,
    owner: u32,
}

#[derive(Default)]
pub struct Engines {
    /// Most hosts have one engine, so this is tried first.
    last: Mutex<Option<Place>>,
}

impl Engines {
    pub fn find(&self, id: &str, is_in_pod: bool, cgroup: &str) -> Option<Container> {
        let last = || self.last.lock().unwrap_or_else(PoisonError::into_inner);
        let usual = last().clone();
        if let Some(container) = usual.and_then(|place| place.read(&root(place.on_host)?, id)) {
            return Some(container);
        }
        let search = |on_host| {
            let root = root(on_host)?;
            let mut places = places(&root, on_host, user_of(cgroup)).into_iter();
            places.find_map(|place| Some((place.read(&root, id)?, place)))
        };
        let Some((container, place)) = search(false).or_else(|| search(true)) else {
            return is_in_pod.then(|| from_log_links(id)).flatten();
        };
        *last() = Some(place);
        Some(container)
    }
}

impl Place {
    fn read(&self, root: &Root, id: &str) -> Option<Container> {
        (self.parse)(&read(root, &self.path.replace("{id}", id), self.owner)?, id)
    }
}

fn root(on_host: bool) -> Option<Root> {
    if on_host { Root::of(1).ok() } else { Some(Root::HOST) }
}

/// A user's folder may have links to anything, so a file must be theirs.
fn read(root: &Root, path: &str, owner: u32) -> Option<Vec<u8>> {
    let found = root.find(Path::new(path), Subject::User(owner)).ok()?;
    let (file, stat) = found.open(|it| it.user == owner && it.version.size <= MAX_BYTES).ok()?;
    let mut bytes = Vec::with_capacity(stat.version.size as usize + 1);
    file.cursor(0).take(MAX_BYTES).read_to_end(&mut bytes).ok().map(|_| bytes)
}

fn places(root: &Root, on_host: bool, user: Option<u32>) -> Vec<Place> {
    let mut places = Vec::new();
    let mut add = |path, parse, owner| places.push(Place { on_host, path, parse, owner });
    for state in CONTAINERD_STATES {
        let tasks = format!("{state}/io.containerd.runtime.v2.task");
        add(format!("{tasks}/k8s.io/{{id}}/config.json"), records::bundle, 0);
    }
    let nerdctl = "/run/containerd/io.containerd.runtime.v2.task/default/{id}/config.json";
    let cri_o = "/run/containers/storage/overlay-containers/{id}/userdata/config.json";
    [nerdctl, cri_o].into_iter().for_each(|path| add(path.into(), records::bundle, 0));

    let text = |path| String::from_utf8(read(root, path, 0)?).ok();
    let docker = text("/etc/docker/daemon.json").and_then(|json| {
        Some(serde_json::from_str::<serde_json::Value>(&json).ok()?["data-root"].as_str()?.into())
    });
    let podman = text("/etc/containers/storage.conf").and_then(|text| {
        Some(text.parse::<toml::Table>().ok()?.get("storage")?.get("graphroot")?.as_str()?.into())
    });
    let (docker, podman): (String, String) = (
        docker.unwrap_or("/var/lib/docker".into()),
        podman.unwrap_or("/var/lib/containers/storage".into()),
    );
    let rootless = user.and_then(|user| {
        let data = format!("{}/.local/share", home(&text("/etc/passwd")?, user)?);
        Some((format!("{data}/docker"), format!("{data}/containers/storage"), user))
    });
    for (docker, podman, owner) in [(docker, podman, 0)].into_iter().chain(rootless) {
        add(format!("{docker}/containers/{{id}}/config.v2.json"), records::docker, owner);
        for driver in ["overlay", "vfs", "btrfs"] {
            // The second has those that were run with `--rm`.
            for list in ["containers", "volatile-containers"] {
                add(format!("{podman}/{driver}-containers/{list}.json"), records::podman, owner);
            }
        }
    }
    let snap = "/var/snap/docker/common/var-lib-docker/containers/{id}/config.v2.json";
    add(snap.into(), records::docker, 0);
    places
}

/// Rootless containers run under their user's slice.
fn user_of(cgroup: &str) -> Option<u32> {
    cgroup.strip_prefix("/user.slice/user-")?.split_once(".slice/")?.0.parse().ok()
}

fn home(passwd: &str, user: u32) -> Option<String> {
    let mut entries = passwd.lines().map(|line| Vec::from_iter(line.split(':')));
    Some((*entries.find(|it| it.get(2) == Some(&&*user.to_string()))?.get(5)?).into())
}

/// A kubelet has these for every engine, and keeps them after a container has ended.
fn from_log_links(id: &str) -> Option<Container> {
    let folders = ["/var/log/containers", "/proc/1/root/var/log/containers"];
    let mut links = folders.into_iter().flat_map(std::fs::read_dir).flatten().flatten();
    links.find_map(|link| records::log_link(link.file_name().to_str()?, id))
}
