apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
data:
  agent.toml: |
    {{- include "perfkit.config" . | trim | nindent 4 }}
