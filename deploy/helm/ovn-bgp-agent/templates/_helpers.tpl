{{- define "agent.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* YAML's numbers arrive as floats, which Go would print as 4.2e+09. */}}
{{- define "agent.value" -}}
{{- if kindIs "slice" . }}{{ join "," . }}
{{- else if kindIs "float64" . }}
{{- if ne . (floor .) }}{{ fail (printf "quote the value %v, or YAML reads it as a fraction" .) }}{{ end }}
{{- printf "%.0f" . }}
{{- else if contains "\n" (toString .) }}{{ fail (printf "an option's value has a line break: %q" .) }}
{{- else }}{{ . }}
{{- end }}
{{- end }}

{{- define "agent.config" -}}
{{- if .Values.tlsSecret }}
[ovn]
{{- range list "nb" "sb" }}
ovn_{{ . }}_private_key = /etc/ovn-bgp-agent-tls/tls.key
ovn_{{ . }}_certificate = /etc/ovn-bgp-agent-tls/tls.crt
ovn_{{ . }}_ca_cert = /etc/ovn-bgp-agent-tls/ca.crt
{{- end }}
{{- end }}
{{- range $section, $options := .Values.config }}
[{{ $section }}]
{{- range $key, $value := $options }}
{{ $key }} = {{ include "agent.value" $value }}
{{- end }}
{{- end }}
[DEFAULT]
sysctl_directory = /host/proc/sys
http_listen = {{ printf (ternary "[%s]:%d" "%s:%d" (contains ":" .Values.http.address)) .Values.http.address (int .Values.http.port) }}
{{- end }}

{{- define "agent.endpoint" -}}
{{- if not (has .Values.http.address (list "0.0.0.0" "::")) }}
host: {{ .Values.http.address | quote }}
{{- end }}
port: http
{{- end }}
