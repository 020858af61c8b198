//! The container, pod and systemd unit that a cgroup's path names.

/// Where they nest, as in Docker inside Docker, each is the innermost.
#[derive(Debug, PartialEq, Eq)]
pub struct Owner<'a> {
    /// All 64 digits.
    pub container: Option<&'a str>,
    /// As Kubernetes spells it, with dashes.
    pub pod: Option<String>,
    /// A service or a scope.
    pub unit: Option<&'a str>,
}

impl<'a> Owner<'a> {
    pub fn of(path: &'a str) -> Self {
        // Without systemd's help, containerd names a cgroup `SLICE:cri-containerd:ID`.
        let names = || path.rsplit(['/', ':']);
        let is_unit = |name: &&str| name.ends_with(".service") || name.ends_with(".scope");
        Self {
            container: names().find_map(container),
            pod: names().find_map(pod),
            unit: path.rsplit('/').find(is_unit),
        }
    }
}

fn container(name: &str) -> Option<&str> {
    let name = name.strip_suffix(".scope").unwrap_or(name);
    let (runtime, id) = name.rsplit_once('-').unwrap_or(("", name));
    // conmon watches a container from outside it.
    (id.len() == 64 && is_hex(id) && !runtime.ends_with("conmon")).then_some(id)
}

fn pod(name: &str) -> Option<String> {
    let uid = match name.strip_suffix(".slice") {
        Some(slice) => slice.rsplit_once("-pod")?.1.replace('_', "-"),
        None => name.strip_prefix("pod")?.to_owned(),
    };
    // A static pod's has no dashes.
    let digits = uid.replace('-', "");
    (digits.len() == 32 && is_hex(&digits)).then_some(uid)
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use super::Owner;

    const UID: &str = "0b1c2d3e-4f50-6172-8394-a5b6c7d8e9f0";

    #[test]
    fn each_runtime_and_driver_gives_its_container_and_pod() {
        let id = "0123456789abcdef".repeat(4);
        let slice = format!("kubepods-burstable-pod{}.slice", UID.replace('-', "_"));
        for (path, has_container, has_pod) in [
            (format!("/docker/{id}"), true, false),
            (format!("/system.slice/docker-{id}.scope/init.scope"), true, false),
            (format!("/docker/{}/docker/{id}", "f".repeat(64)), true, false),
            (format!("/libpod_parent/libpod-{id}"), true, false),
            (format!("/machine.slice/libpod-{id}.scope/container"), true, false),
            (format!("/machine.slice/libpod-conmon-{id}.scope"), false, false),
            (format!("/kubepods/besteffort/pod{UID}/{id}"), true, true),
            (format!("/kubepods/pod{UID}/crio-{id}"), true, true),
            (format!("/kubepods.slice/{slice}/cri-containerd-{id}.scope"), true, true),
            (format!("/kubepods.slice/{slice}/crio-conmon-{id}.scope"), false, true),
            (format!("/system.slice/containerd.service/{slice}:cri-containerd:{id}"), true, true),
            ("/podman/é-pod.slice/abc".into(), false, false),
        ] {
            let owner = Owner::of(&path);
            assert_eq!(owner.container, has_container.then_some(&*id), "{path}");
            assert_eq!(owner.pod.as_deref(), has_pod.then_some(UID), "{path}");
        }
    }

    #[test]
    fn the_unit_is_the_innermost_service_or_scope() {
        let unit = |path| Owner::of(path).unit;
        assert_eq!(unit("/system.slice/nginx.service/workers"), Some("nginx.service"));
        assert_eq!(unit("/user.slice/user@0.service/app.slice/a:b.scope"), Some("a:b.scope"));
        assert_eq!([unit("/system.slice"), unit("/"), unit("")], [None; 3]);
    }
}
