# The package's life on a stock Debian, beside a service for each source of names.
cat /proc/sys/kernel/perf_event_paranoid > paranoid
dpkg -i /in/packages/*.deb
test "$(property ActiveState)" = inactive
systemctl enable --now perfkit
for pid in $(cat /sys/fs/cgroup/system.slice/perfkit.service/cgroup.procs); do
    echo "$(cut -d '' -f 1 /proc/$pid/cmdline) $(awk '/^CapPrm/ { print $2 }' /proc/$pid/status)"
done > capabilities
systemctl stop perfkit

cat >> /etc/perfkit/agent.toml <<'END'
interval = "5s"
freq = 49
listen = "127.0.0.1:9464"
counters = ["task-clock"]
END
mkdir /etc/systemd/system/perfkit.service.d
printf '[Service]\nEnvironment=DEBUGINFOD_URLS=file:///in/debuginfod\n' > /etc/systemd/system/perfkit.service.d/local.conf
systemctl daemon-reload
systemctl start perfkit
mkdir -p /usr/lib/debug
cp -r /in/debug/.build-id /usr/lib/debug

serve() { name=$1; shift; systemd-run --quiet --wait --unit "$name" -p DynamicUser=yes "$@"; }
serve shop /in/bin/split 3000
serve worker -E OTEL_SERVICE_NAME=billing -E PASSWORD=hunter2 /in/bin/split 1000
serve stripped /in/bin/stripped 1500
serve fetched /in/bin/fetched 1500
serve python /usr/bin/python3 /in/chain.py 5
serve compiler sh /in/jit.sh
await has_counted 'perfkit_[a-z_]*{[^}]*python.service'

echo 'label = { release = "second" }' >> /etc/perfkit/agent.toml
agent=$(property MainPID)
systemctl reload perfkit
await sh -c 'curl -sN --max-time 20 127.0.0.1:9464/stream | grep -q second'
cp /etc/perfkit/agent.toml good.toml
echo 'nonsense = 1' >> /etc/perfkit/agent.toml
if systemctl reload perfkit; then exit 1; fi
cp good.toml /etc/perfkit/agent.toml
serve reloaded /in/bin/split 1000
test "$(property MainPID)" = "$agent"

# It stops in time, and loses nothing, with twenty busy processes for each CPU.
systemd-run --quiet --unit crowd sh -c 'for n in $(seq $((20 * $(nproc)))); do /in/bin/split 600000 & done; wait'
await sh -c 'curl -sN --max-time 20 127.0.0.1:9464/stream | grep -q crowd'
systemctl stop perfkit
property Result > stopped
systemctl stop crowd

# The watchdog is fed, and replaces an agent that has frozen.
echo 'WatchdogSec=20' >> /etc/systemd/system/perfkit.service.d/local.conf
systemctl daemon-reload
systemctl start perfkit
fed=$(property WatchdogTimestampMonotonic)
await sh -c "test \$(systemctl show --value -p WatchdogTimestampMonotonic perfkit) -gt $fed"
test "$(property NRestarts)" = 0
kill -STOP "$(property MainPID)"
await sh -c 'test $(systemctl show --value -p NRestarts perfkit) = 1 && systemctl is-active perfkit'

systemctl stop perfkit
cp -r /var/lib/perfkit/store .
systemctl start --no-block perfkit
dpkg --purge perfkit
test ! -e /var/lib/perfkit -a ! -e /var/cache/perfkit -a ! -e /etc/perfkit
if pgrep perfkit; then exit 1; fi
cat /proc/sys/kernel/perf_event_paranoid >> paranoid
