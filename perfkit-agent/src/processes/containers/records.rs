//! What each container engine writes down of a container. Only names are taken, never its environment.

use std::collections::HashMap;

use serde::Deserialize;

use crate::processes::program::bounded_name;

#[derive(Debug, Default, PartialEq)]
pub struct Container {
    pub name: Option<String>,
    pub image: Option<String>,
    pub pod: Option<Pod>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub namespace: String,
    pub name: String,
}

type Annotations = HashMap<String, String>;

fn name(text: &str) -> Option<String> {
    bounded_name(text.as_bytes())
}

/// Each name under containerd's key, and that of CRI-O and cri-dockerd.
fn annotated(all: &Annotations) -> Container {
    let first = |keys: &[&str]| keys.iter().find_map(|key| name(all.get(*key)?));
    let namespace = first(&["io.kubernetes.cri.sandbox-namespace", "io.kubernetes.pod.namespace"]);
    let pod = first(&["io.kubernetes.cri.sandbox-name", "io.kubernetes.pod.name"]);
    let name = ["io.kubernetes.cri.container-name", "io.kubernetes.container.name", "nerdctl/name"];
    Container {
        // That of a pod's sandbox is no name.
        name: first(&name).filter(|name| name != "POD"),
        image: first(&["io.kubernetes.cri.image-name", "io.kubernetes.cri-o.ImageName"]),
        pod: namespace.zip(pod).map(|(namespace, name)| Pod { namespace, name }),
    }
}

/// The `config.json` of the OCI runtime specification.
pub fn bundle(json: &[u8], _id: &str) -> Option<Container> {
    #[derive(Deserialize)]
    struct Config {
        annotations: Annotations,
    }
    let container = annotated(&serde_json::from_slice::<Config>(json).ok()?.annotations);
    (container != Container::default()).then_some(container)
}

/// Docker's `config.v2.json`.
pub fn docker(json: &[u8], _id: &str) -> Option<Container> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct File {
        name: String,
        config: Config,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Config {
        image: String,
        labels: Option<Annotations>,
    }
    let File { name: own, config } = serde_json::from_slice(json).ok()?;
    let of_pod = Some(annotated(&config.labels.unwrap_or_default())).filter(|it| it.pod.is_some());
    let alone = || Container { name: name(own.trim_start_matches('/')), ..Container::default() };
    Some(Container { image: name(&config.image), ..of_pod.unwrap_or_else(alone) })
}

/// The list of all containers that Podman keeps.
pub fn podman(json: &[u8], id: &str) -> Option<Container> {
    #[derive(Deserialize)]
    struct Entry {
        id: String,
        #[serde(default)]
        names: Vec<String>,
        /// JSON again.
        #[serde(default)]
        metadata: String,
    }
    let entry =
        serde_json::from_slice::<Vec<Entry>>(json).ok()?.into_iter().find(|it| it.id == id)?;
    let metadata: serde_json::Value = serde_json::from_str(&entry.metadata).unwrap_or_default();
    Some(Container {
        name: entry.names.first().and_then(|it| name(it)),
        image: metadata["image-name"].as_str().and_then(name),
        pod: None,
    })
}

/// The name of a kubelet's link to a log, which is `POD_NAMESPACE_CONTAINER-ID.log`.
pub fn log_link(link: &str, id: &str) -> Option<Container> {
    let names = link.strip_suffix(".log")?.strip_suffix(id)?.strip_suffix('-')?;
    let [pod, namespace, container] = Vec::from_iter(names.split('_'))[..] else { return None };
    let pod = Some(Pod { namespace: name(namespace)?, name: name(pod)? });
    Some(Container { name: name(container), image: None, pod })
}
