//! A series' labels, under the names of OpenTelemetry's semantic conventions.

use std::collections::BTreeMap;

use super::proto::{self, AnyValue};
use crate::agent::SERVICE_NAME;
use crate::agent::remote::series::Series;

const KINDS: [&str; 7] = [
    "Deployment",
    "StatefulSet",
    "DaemonSet",
    "ReplicaSet",
    "Job",
    "CronJob",
    "ReplicationController",
];

/// The series' own attributes replace those of `defaults`.
pub fn resource(series: &Series, defaults: &BTreeMap<String, String>) -> proto::Resource {
    let mut all: BTreeMap<String, AnyValue> = BTreeMap::new();
    let mut add = |key: &str, value: &str| {
        all.extend((!value.is_empty()).then(|| (key.into(), value.into())));
    };
    defaults.iter().for_each(|(key, value)| add(key, value));
    let label = |key: &str| series.labels.get(key).map(String::as_str);
    // A user's own label may have one of these names, on a host with no container.
    let (in_container, in_pod) = (label("container_id").is_some(), label("pod_uid").is_some());
    let kind = label("workload_kind").filter(|kind| KINDS.contains(kind));
    let mut tag = None;
    for (key, value) in &series.labels {
        match (&**key, kind) {
            (SERVICE_NAME, _) | ("workload_kind", Some(_)) => {}
            ("container_id", _) => add("container.id", value),
            ("pod_uid", _) => add("k8s.pod.uid", value),
            ("namespace", _) if in_pod => add("k8s.namespace.name", value),
            ("pod", _) if in_pod => add("k8s.pod.name", value),
            ("container", _) if in_pod => add("k8s.container.name", value),
            ("container", _) if in_container => add("container.name", value),
            ("workload", Some(kind)) => add(&format!("k8s.{}.name", kind.to_lowercase()), value),
            ("image", _) if in_container => {
                let name;
                (name, tag) = name_and_tag(value);
                add("container.image.name", name);
            }
            _ => add(key, value),
        }
    }
    add("service.name", series.service());
    add("host.name", &series.host);
    add("perfkit.task", &series.task);
    add("perfkit.event", &series.event);
    add("perfkit.state", series.state.name());
    all.extend(tag.map(|tag| {
        let array = Some(proto::Array { values: vec![tag.into()] });
        ("container.image.tags".into(), AnyValue { array, ..AnyValue::default() })
    }));
    let pair = |(key, value)| proto::KeyValue { key, value: Some(value) };
    proto::Resource { attributes: all.into_iter().map(pair).collect() }
}

/// A reference is `[HOST[:PORT]/]PATH[:TAG][@DIGEST]`, or an image's id.
fn name_and_tag(image: &str) -> (&str, Option<&str>) {
    let image = image.split_once('@').map_or(image, |(named, _)| named);
    match image.rsplit_once(':') {
        Some((name, tag)) if !tag.contains('/') && name != "sha256" => (name, Some(tag)),
        _ => (image, None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_or_a_digest_is_no_tag() {
        assert_eq!(
            name_and_tag("hub:5000/shop/web:1.2@sha256:ab"),
            ("hub:5000/shop/web", Some("1.2"))
        );
        assert_eq!(name_and_tag("hub:5000/web"), ("hub:5000/web", None));
        assert_eq!(name_and_tag("sha256:ab"), ("sha256:ab", None));
    }
}
