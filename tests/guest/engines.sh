# Builds the image, and runs it as the README does, beside a container of each engine.
echo '{"iptables": false, "bridge": "none"}' > /etc/docker/daemon.json
systemctl reset-failed
systemctl restart docker
docker build -q -f /in/Containerfile -t perfkit /in/packages
tar -cC /in/bin split | docker import - shop/web:1.2
docker save shop/web:1.2 | podman load

docker run --rm --network none --pid=host --cgroupns=host --privileged perfkit doctor > doctor
docker run --rm --network none --pid=host --privileged perfkit doctor > doctor-in-namespace
docker run -d --name perfkit --stop-timeout 90 --network none --privileged --pid=host --uts=host --cgroupns=host \
    -v /var/lib/perfkit:/var/lib/perfkit perfkit agent --store /var/lib/perfkit/store --stdout --interval 2s
await sh -c 'grep -q stack /var/lib/docker/containers/*/*-json.log'
docker run --rm --network none --name front shop/web:1.2 /split 3000
podman run --rm --network none --name back shop/web:1.2 /split 3000
# Without root, a container has a cgroup of its own only in v2.
if [ -f /sys/fs/cgroup/cgroup.controllers ]; then
    useradd -m user
    docker save shop/web:1.2 | su - user -c 'podman load && podman run --rm --network none --name rootless shop/web:1.2 /split 3000'
fi
systemd-run --quiet --wait --unit shop /in/bin/split 3000
docker stop perfkit
docker logs perfkit > /dev/null 2> agent.log
cp -r /var/lib/perfkit/store .
