image:
  repository: localhost/perfkit
  tag: latest
  # Those that the image has. Other nodes get no agent.
  architectures: [amd64, arm64]
  pullPolicy: IfNotPresent
  # The name of a Secret for a private registry.
  pullSecret: ""

# Any of these at once. With none, each node keeps a store in /var/lib/perfkit/store.
sink:
  # Such as http://collector.observability:4317
  otlp: ""
  pyroscope: ""
  # Such as s3://profiles/production
  store: ""
  # The name of a Secret of variables, such as OTEL_EXPORTER_OTLP_HEADERS or AWS_ACCESS_KEY_ID.
  secret: ""

resources:
  requests:
    cpu: 100m
    memory: 128Mi
  limits:
    memory: 512Mi

# Up to ten keys of pods' own labels. With any, the agent may get pods from the API server.
podLabels: []

# More keys of the agent's config file, such as `off-cpu: true`.
config: {}
