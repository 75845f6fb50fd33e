apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "agent.selector" . | nindent 4 }}
data:
  bgp-agent.conf: |
    {{- include "agent.config" . | trim | nindent 4 }}
