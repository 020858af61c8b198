# One agent on each node, for clusters without Helm. Set the image, and the sink in the ConfigMap.
# After the Namespace, this is `helm template perfkit deploy/chart --namespace perfkit`.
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
      annotations:
        checksum/config: 8def17189bcbe61d3b8d4a2814a884b4ac9989a2b2a56d58ce1021d429527080
    spec:
      hostPID: true
      # On a busy node, the last samples may take over a minute to name and send.
      terminationGracePeriodSeconds: 90
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - key: kubernetes.io/arch
                    operator: In
                    values: ["amd64","arm64"]
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: "localhost/perfkit:latest"
          imagePullPolicy: IfNotPresent
          args: [agent, --config, /etc/perfkit/agent.toml, --host, $(NODE_NAME), --health-port, "9465"]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - {name: health, containerPort: 9465}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 30
            timeoutSeconds: 10
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            # Kubernetes gives added capabilities to root only.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile:
              type: RuntimeDefault
            # The runtimes' own profile and type keep a container from reading processes outside it.
            appArmorProfile:
              type: Unconfined
            seLinuxOptions:
              type: spc_t
            capabilities:
              drop: [ALL]
              # The agent gives up SYS_ADMIN as it starts. Seccomp profiles, and Debian's and Ubuntu's
              # kernels, ask for it. IPC_LOCK stands in for LimitMEMLOCK, which a pod cannot set.
              add: [SYS_ADMIN, BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH, CHECKPOINT_RESTORE, SYSLOG, SYS_NICE, IPC_LOCK]
          volumeMounts:
            - {name: config, mountPath: /etc/perfkit, readOnly: true}
            - {name: state, mountPath: /var/lib/perfkit}
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
      volumes:
        - name: config
          configMap:
            name: perfkit
        # On the node, so that the spool outlives the pod.
        - name: state
          hostPath: {path: /var/lib/perfkit, type: DirectoryOrCreate}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
