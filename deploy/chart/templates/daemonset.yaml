apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: {{ .Release.Name }}
      annotations:
        checksum/config: {{ include "perfkit.config" . | sha256sum }}
    spec:
      hostPID: true
      # On a busy node, the last samples may take over a minute to name and send.
      terminationGracePeriodSeconds: 90
      {{- if .Values.podLabels }}
      serviceAccountName: {{ .Release.Name }}
      {{- else }}
      automountServiceAccountToken: false
      {{- end }}
      {{- with .Values.image.pullSecret }}
      imagePullSecrets:
        - name: {{ quote . }}
      {{- end }}
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - key: kubernetes.io/arch
                    operator: In
                    values: {{ toJson .Values.image.architectures }}
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: {{ printf "%s:%v" .Values.image.repository .Values.image.tag | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [agent, --config, /etc/perfkit/agent.toml, --host, $(NODE_NAME), --health-port, "9465"]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          {{- with .Values.sink.secret }}
          envFrom:
            - secretRef:
                name: {{ quote . }}
          {{- end }}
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
            {{- toYaml .Values.resources | nindent 12 }}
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
            name: {{ .Release.Name }}
        # On the node, so that the spool outlives the pod.
        - name: state
          hostPath: {path: /var/lib/perfkit, type: DirectoryOrCreate}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
