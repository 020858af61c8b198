use serde_json::json;

use super::records::{self, Container, Pod};
use super::{Workload, api_server};

const UID: &str = "0b1c2d3e-4f50-6172-8394-a5b6c7d8e9f0";

fn described(workload: Option<Workload>) -> String {
    workload
        .map_or("none".into(), |it| format!("{} {}", it.kind.as_deref().unwrap_or("?"), it.name))
}

#[test]
fn a_pods_name_gives_its_workload() {
    let (long, longer) = ("a".repeat(52), "a".repeat(58));
    for (pod, expected) in [
        ("web-api-7d9f8b6c5d-x2k4p", "Deployment web-api"),
        ("db-0", "StatefulSet db"),
        ("node-exporter-x2k4p", "? node-exporter"),
        ("backup-29970720-x2k4p", "CronJob backup"),
        ("redis-strlngs-x2k4p", "? redis-strlngs"),
        (&format!("{long}-7d9f8x2k4p"), &format!("Deployment {long}")),
        (&format!("x-{}x2k4p", &longer[2..]), &format!("? x-{}", &longer[2..])),
        ("debug-shell", "none"),
        ("nginx", "none"),
    ] {
        assert_eq!(described(Workload::of_pod_name(pod, UID)), expected, "{pod}");
    }
    assert_eq!(Workload::of_pod_name("etcd-node-1", &UID.replace('-', "")), None);
}

#[test]
fn the_api_server_gives_the_owner_and_only_the_labels_that_are_named() {
    let parse = |uid, kind: &str, name: &str| {
        let labels = json!({"app": "shop", "secret": "x", "pod-template-hash": "7d9f8"});
        let owners =
            json!([{"kind": "X", "name": "x"}, {"kind": kind, "name": name, "controller": true}]);
        let pod = json!({"metadata": {"uid": UID, "labels": labels, "ownerReferences": owners}});
        api_server::parse(&pod.to_string(), uid, &["app".into(), "team".into()]).unwrap()
    };
    let found = parse(UID, "ReplicaSet", "web-7d9f8").unwrap();
    assert_eq!(found.labels, [("app".into(), "shop".into())]);
    assert_eq!(described(found.workload), "Deployment web");
    assert_eq!(described(parse(UID, "Job", "once").unwrap().workload), "Job once");
    assert_eq!(described(parse("0b1c", "Node", "node-1").unwrap().workload), "none");
    assert!(parse("another-pod", "Job", "once").is_none());
}

#[test]
fn cri_o_cri_dockerd_and_the_kubelets_links_name_the_same_container() {
    let expected = |image: Option<&str>| {
        let pod = Some(Pod { namespace: "shop".into(), name: "web-0".into() });
        Some(Container { name: Some("app-1".into()), image: image.map(Into::into), pod })
    };
    let keys = json!({
        "io.kubernetes.pod.namespace": "shop",
        "io.kubernetes.pod.name": "web-0",
        "io.kubernetes.container.name": "app-1",
        "io.kubernetes.cri-o.ImageName": "web:1",
    });
    let bundle = json!({"annotations": keys}).to_string();
    assert_eq!(records::bundle(bundle.as_bytes(), "ab"), expected(Some("web:1")));
    let docker = json!({"Name": "/k8s_app", "Config": {"Image": "web:1", "Labels": keys}});
    assert_eq!(records::docker(docker.to_string().as_bytes(), "ab"), expected(Some("web:1")));
    assert_eq!(records::log_link("web-0_shop_app-1-ab.log", "ab"), expected(None));
    assert_eq!(records::log_link("web-0_shop_app-1-cab.log", "ab"), None);
}
