# A cluster of one node, the chart, and a Deployment and a short Job to profile.
systemctl disable --now docker.socket docker
# With no proxy for Services, the API server itself has the address that pods are given.
ip address add 10.96.0.1/32 dev lo
daemon() { systemd-run --quiet --unit "$1" -p Restart=on-failure "/in/bin/$@"; }
echo 'secret,admin,admin,system:masters' > /etc/tokens
export KUBECONFIG=/etc/kubeconfig
cat > $KUBECONFIG <<'END'
apiVersion: v1
kind: Config
clusters: [{name: c, cluster: {server: "https://10.96.0.1", certificate-authority: /in/api.pem}}]
users: [{name: u, user: {token: secret}}]
contexts: [{name: x, context: {cluster: c, user: u}}]
current-context: x
END
mkdir -p /etc/cni/net.d
cat > /etc/cni/net.d/10-pods.conflist <<'END'
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "isDefaultGateway": true,
 "ipam": {"type": "host-local", "subnet": "10.88.0.0/24"}}]}
END
cat > /etc/containerd/config.toml <<'END'
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
cni.bin_dir = "/usr/lib/cni"
containerd.runtimes.runc = { runtime_type = "io.containerd.runc.v2", options = { SystemdCgroup = true } }
END
cat > /etc/kubelet.yaml <<'END'
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: systemd
makeIPTablesUtilChains: false
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
evictionHard: {nodefs.available: "1%"}
END
systemctl restart containerd

podman build -q -f /in/Containerfile -t perfkit /in/packages
tar -cC /in/bin split | podman import -q - localhost/shop/web:1.2
tar -cC /in/bin busybox | podman import -q -c 'ENTRYPOINT ["/busybox", "sleep", "1d"]' - localhost/pause:1
for image in perfkit:latest shop/web:1.2 pause:1; do
    podman save "localhost/$image" | ctr -n k8s.io images import -
done

daemon etcd --data-dir /run/etcd
daemon kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address 10.96.0.1 --secure-port 443 \
    --advertise-address 10.96.0.1 --service-cluster-ip-range 10.96.0.0/24 --endpoint-reconciler-type none \
    --tls-cert-file /in/api.pem --tls-private-key-file /in/api.key --token-auth-file /etc/tokens \
    --service-account-key-file /in/api.key --service-account-signing-key-file /in/api.key \
    --service-account-issuer https://10.96.0.1 --authorization-mode RBAC --allow-privileged \
    --disable-admission-plugins TaintNodesByCondition
await curl -sf --cacert /in/api.pem https://10.96.0.1/readyz
daemon kube-scheduler --kubeconfig $KUBECONFIG --leader-elect=false --secure-port 0
daemon kube-controller-manager --kubeconfig $KUBECONFIG --leader-elect=false --secure-port 0 --root-ca-file /in/api.pem \
    --controllers daemonset,deployment,replicaset,job,serviceaccount,root-ca-cert-publisher
daemon kubelet --kubeconfig $KUBECONFIG --config /etc/kubelet.yaml --node-ip 10.96.0.1
create() { kubectl create --validate=false "$@"; }
kubectl create namespace shop

# Runs the two workloads under these names once the agent is ready, and then takes the agent's store.
profile() {
    kubectl -n perfkit rollout status daemonset/perfkit --timeout 10m
    create -f - <<END
apiVersion: apps/v1
kind: Deployment
metadata: {name: web$1, namespace: shop}
spec:
  selector: {matchLabels: {app: web$1}}
  template:
    metadata: {labels: {app: web$1, team: carts, private: hidden}}
    spec:
      containers:
        - {name: server, image: "localhost/shop/web:1.2", command: [/split, "6000"], securityContext: {runAsUser: 1000}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: brief$1, namespace: shop}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: once, image: "localhost/shop/web:1.2", command: [/split, "500"]}]
END
    await sh -c "grep -q ' main ' /var/log/containers/web$1-*"
    kubectl -n shop wait --for condition=complete job/brief$1 --timeout 10m
    kubectl -n shop scale --replicas 0 deployment/web$1
    kubectl -n perfkit exec daemonset/perfkit -- perfkit doctor > "doctor$1"
    kubectl -n perfkit get pods -o 'jsonpath={..restartCount}' > "restarts$1"
    cat /var/log/containers/perfkit-* > "agent$1.log"
    kubectl -n perfkit delete daemonset perfkit
    kubectl -n perfkit delete pods --all
    mv /var/lib/perfkit/store "store$1"
}

create -f /in/daemonset.yaml
profile ''
kubectl -n perfkit delete configmap perfkit
helm install perfkit /in/chart --namespace perfkit --disable-openapi-validation --set 'podLabels={team}'
profile -labelled
for verb in get list watch; do
    kubectl auth can-i $verb pods -A --as system:serviceaccount:perfkit:perfkit || true
done > rights

# The server and a compaction, on that store in a bucket. One more agent adds small files to merge.
tar -xzf /in/packages/perfkit-*-linux.tar.gz -C /usr/local
cp -a store-labelled /files
perfkit agent --store /files -F 19 --interval 1s --store-file-time 1s &
await sh -c 'test $(ls /files/date=*/*.parquet | wc -l) -ge 4'
kill $!
wait $!
mkdir /s3
echo '{"identities": [{"name": "test", "actions": ["Read", "Write", "List"],
    "credentials": [{"accessKey": "test", "secretKey": "test"}]}]}' > /etc/users.json
daemon weed server -dir=/s3 -ip=10.96.0.1 -master.peers=none -master.volumeSizeLimitMB=16 \
    -volume.minFreeSpace=1MiB -s3 -s3.config=/etc/users.json -s3.port.iceberg=0
for file in $(cd /files; ls date=*/*.parquet); do
    await curl -sf -o /dev/null -T "/files/$file" "10.96.0.1:8888/buckets/profiles/all/$file"
done
await curl -s -o /dev/null 10.96.0.1:8333
create -n perfkit secret generic s3 --from-literal AWS_ENDPOINT_URL=http://10.96.0.1:8333 \
    --from-literal AWS_REGION=us-east-1 --from-literal AWS_ACCESS_KEY_ID=test --from-literal AWS_SECRET_ACCESS_KEY=test
create -n perfkit secret generic page --from-literal token=secret
helm template perfkit /in/chart --namespace perfkit -s templates/server.yaml -s templates/compact.yaml \
    --set sink.store=s3://profiles/all,sink.secret=s3,server.enabled=true,server.tokenSecret=page,compact.enabled=true |
    create -f -
create -n perfkit job once --from cronjob/perfkit-compact
await sh -c 'kubectl -n perfkit get job once -o jsonpath={..conditions..type} | grep -E "Complete|Failed"'
cat /var/log/containers/once-* | tee compacted
kubectl -n perfkit wait --for condition=complete job/once --timeout 0
kubectl -n perfkit rollout status deployment/perfkit-server --timeout 10m
pod=$(kubectl -n perfkit get pods -l app.kubernetes.io/name=perfkit-server -o 'jsonpath={..podIP}')
curl -sSf -u any:secret "$pod:7071/api/services" > services
