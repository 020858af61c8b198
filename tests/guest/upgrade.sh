# The released package fills a store and a spool, and the new one takes over both.
dpkg -i /in/released/*.deb
# The released unit starts on Debian only with these, though it sends nothing over TLS.
mkdir /etc/systemd/system/perfkit.service.d
printf '[Service]\nAmbientCapabilities=CAP_SYS_ADMIN\nCapabilityBoundingSet=CAP_SYS_ADMIN\nEnvironment=SSL_CERT_FILE=/in/packages/ca-certificates.crt\n' > /etc/systemd/system/perfkit.service.d/local.conf
cat >> /etc/perfkit/agent.toml <<'END'
interval = "2s"
listen = "127.0.0.1:9464"
otlp = "http://127.0.0.1:4318"
END
systemctl daemon-reload
systemctl enable --now perfkit
systemd-run --quiet --wait --unit before /in/bin/split 3000
old=$(property MainPID)

rm -r /etc/systemd/system/perfkit.service.d
dpkg -i --force-confold /in/packages/*.deb
test "$(property ActiveState)" = active -a "$(property MainPID)" != "$old"
systemd-run --quiet --wait --unit after /in/bin/split 3000
systemd-run --quiet --unit collector -d /in/bin/otelcol --config /in/collector.json --feature-gates=service.profilesSupport
await curl -s 127.0.0.1:4318
systemctl restart perfkit
await sh -c 'test -z "$(find /var/lib/perfkit/spool/otlp-* -name "*.batch")"'
systemctl stop perfkit
systemctl stop collector
cp -r /var/lib/perfkit/store .
perfkit report store --view process
