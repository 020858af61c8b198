# One agent on each node. Set the image, and the sink in the ConfigMap.
apiVersion: v1
kind: Namespace
metadata:
  name: perfkit
  labels:
    # The baseline level allows neither the host's PID namespace nor these capabilities.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: perfkit
  namespace: perfkit
data:
  agent.toml: |
    store = "/var/lib/perfkit/store"
    # otlp = "http://collector.observability:4318"
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: perfkit
  namespace: perfkit
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: perfkit
  template:
    metadata:
      labels:
        app.kubernetes.io/name: perfkit
    spec:
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
        kubernetes.io/arch: amd64
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: localhost/perfkit:latest
          imagePullPolicy: IfNotPresent
          args: [agent, --config, /etc/perfkit/agent.toml, --host, $(NODE_NAME)]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          resources:
            requests:
              cpu: 20m
              memory: 128Mi
            limits:
              memory: 512Mi
          securityContext:
            # Kubernetes gives added capabilities to root only.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # The runtimes' own profile keeps a container from reading processes outside it.
            appArmorProfile:
              type: Unconfined
            capabilities:
              drop: [ALL]
              # IPC_LOCK stands in for the unit's LimitMEMLOCK, which a pod cannot set.
              add: [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH, CHECKPOINT_RESTORE, SYSLOG, SYS_NICE, IPC_LOCK]
          volumeMounts:
            - {name: config, mountPath: /etc/perfkit, readOnly: true}
            - {name: state, mountPath: /var/lib/perfkit}
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
      volumes:
        - name: config
          configMap: {name: perfkit}
        # On the node, so that the spool outlives the pod.
        - name: state
          hostPath: {path: /var/lib/perfkit, type: DirectoryOrCreate}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
