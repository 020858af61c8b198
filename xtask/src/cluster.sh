#!/bin/sh
# SeaweedFS, and a Trino coordinator and worker, with their files in the folder $CLUSTER. They use
# fixed ports and well-known keys, so they belong in a network namespace that has only loopback.
#
#   cluster.sh run COMMAND...    start them all, run COMMAND, and stop them
#   cluster.sh s3 | coordinator | worker    become that server
#   cluster.sh await_s3 | await_trino       wait until it can be used
#   cluster.sh exec COMMAND...   become COMMAND, with the cluster's settings
set -eu

unset $(env | grep -io '^AWS_[a-z0-9_]*\|^[a-z]*_proxy')
export AWS_ACCESS_KEY_ID=perfkit AWS_SECRET_ACCESS_KEY=not-a-secret AWS_REGION=us-east-1
export AWS_ENDPOINT_URL=http://127.0.0.1:8333 AWS_EC2_METADATA_DISABLED=true
export PERFKIT_STORE=s3://perfkit/store PERFKIT_TRINO=http://127.0.0.1:8080/hive/perfkit

s3() {
    mkdir -p "$CLUSTER/s3" && cd "$CLUSTER/s3"
    echo $$ > ../s3.pid
    # An administrator's upload would create a missing bucket, which AWS does not do.
    cat > users.json <<END
{"identities": [{"name": "perfkit", "actions": ["Read", "Write", "List"], "credentials":
    [{"accessKey": "$AWS_ACCESS_KEY_ID", "secretKey": "$AWS_SECRET_ACCESS_KEY"}]}]}
END
    # Given these, it would make them an administrator's.
    unset AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY
    # Its parts talk through sockets with fixed names in /tmp, so it gets a /tmp of its own.
    exec unshare --mount sh -c 'mount --bind . /tmp && cd /tmp && exec /proc/self/fd/3 "$@"' \
        weed server -dir=. -ip=127.0.0.1 -master.peers=none -master.volumeSizeLimitMB=1024 \
        -volume.port=8090 -volume.max=64 -volume.minFreeSpace=100MiB -volume.preStopSeconds=0 \
        -s3 -s3.config=users.json -s3.port.iceberg=0 3< "$(command -v weed)" >> ../s3.log 2>&1
}

coordinator() {
    trino coordinator 8080 coordinator=true node-scheduler.include-coordinator=false
}

worker() {
    trino worker 8081 coordinator=false
}

trino() {
    name=$1 port=$2 && shift 2
    home=$(dirname "$(command -v trino-server)")/../opt/trino-server
    mkdir -p "$CLUSTER/$name/etc/catalog" "$CLUSTER/$name/plugin" && cd "$CLUSTER/$name"
    echo $$ > "../$name.pid"
    ln -sfn "$home/plugin/hive" plugin/hive
    printf '%s\n' "$@" "http-server.http.port=$port" http-server.log.enabled=false \
        discovery.uri=http://127.0.0.1:8080 > etc/config.properties
    cat > etc/catalog/hive.properties <<END
connector.name=hive
hive.metastore=file
hive.metastore.catalog.dir=s3://perfkit/meta
hive.s3.endpoint=$AWS_ENDPOINT_URL
hive.s3.region=$AWS_REGION
hive.s3.path-style-access=true
hive.s3.ssl.enabled=false
hive.s3.aws-access-key=$AWS_ACCESS_KEY_ID
hive.s3.aws-secret-key=$AWS_SECRET_ACCESS_KEY
END
    # Quick to start, at the cost of speed in long queries.
    exec java -Xmx2G -Xms512M -XX:TieredStopAtLevel=1 \
        -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote \
        -XX:+UseG1GC -XX:-UsePerfData -Djdk.attach.allowAttachSelf=true -Dfile.encoding=UTF-8 \
        -Dconfig=etc/config.properties -Dnode.environment=perfkit "-Dnode.id=$name" \
        -Dnode.bind-ip=127.0.0.1 -Dnode.internal-address=127.0.0.1 \
        -cp "$home/lib/*" io.trino.server.TrinoServer >> "../$name.log" 2>&1
}

# Repeats a command line until it succeeds, for as long as the server runs.
await() {
    server=$CLUSTER/$1 tries=0
    until sh -c "$2" > /dev/null 2>&1; do
        sleep 0.5
        [ -s "$server.pid" ] && pid=$(cat "$server.pid") || pid=$$
        if [ ! -e "/proc/$pid/exe" ] || [ $((tries += 1)) -gt 560 ]; then
            tail -n 40 "$server.log" >&2
            echo "cluster: $1 did not start" >&2
            exit 1
        fi
    done
}

await_s3() {
    # This makes the bucket too. A smaller file might not reach a volume.
    await s3 'head -c 9999 /dev/zero | curl -fm 5 -T - 127.0.0.1:8888/buckets/perfkit/ready'
    await s3 'curl -f 127.0.0.1:8333/status'
}

await_trino() {
    await coordinator 'curl -f 127.0.0.1:8080/v1/info | grep starting.:false'
    await worker 'curl -f 127.0.0.1:8081/v1/info | grep starting.:false'
    await worker 'curl -f -H "X-Trino-User: perfkit" 127.0.0.1:8080/v1/node | grep :8081'
}

run() {
    ip link set lo up
    CLUSTER=$(mktemp -d) servers=
    export CLUSTER
    trap 'kill -KILL $servers; wait; rm -rf "$CLUSTER"' EXIT
    trap 'exit 130' HUP INT TERM
    for server in s3 coordinator worker; do
        # A session of its own keeps Ctrl-C from it.
        setsid sh "$0" "$server" &
        servers="$servers $!"
    done
    echo "cluster: starting, with logs in $CLUSTER" >&2
    await_s3
    await_trino
    echo "cluster: ready; PERFKIT_STORE=$PERFKIT_STORE PERFKIT_TRINO=$PERFKIT_TRINO" >&2
    "$@"
}

"$@"
