apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "agent.selector" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "agent.selector" . | nindent 6 }}
  minReadySeconds: {{ .Values.minReadySeconds }}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      # A node takes one agent at a time, and stays announced in between.
      maxSurge: 0
      maxUnavailable: {{ .Values.maxUnavailable }}
  template:
    metadata:
      labels: {{- include "agent.selector" . | nindent 8 }}
      annotations:
        checksum/config: {{ include "agent.config" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      automountServiceAccountToken: false
      enableServiceLinks: false
      priorityClassName: {{ .Values.priorityClassName | quote }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      containers:
        - name: agent
          image: {{ printf "%s:%v" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          securityContext:
            # Kubernetes grants no ambient capabilities, so another user would have none.
            runAsUser: 0
            capabilities:
              drop: [ALL]
              add: [NET_ADMIN, DAC_OVERRIDE]
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile:
              type: RuntimeDefault
            seLinuxOptions: {{ toJson .Values.seLinuxOptions }}
          ports:
            - name: http
              containerPort: {{ .Values.http.port }}
          livenessProbe:
            httpGet:
              path: /healthz
              {{- include "agent.endpoint" . | trim | nindent 14 }}
            periodSeconds: 15
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /readyz
              {{- include "agent.endpoint" . | trim | nindent 14 }}
            periodSeconds: 10
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - {name: config, mountPath: /etc/ovn-bgp-agent, readOnly: true}
            - {name: openvswitch, mountPath: /run/openvswitch, readOnly: true}
            - {name: frr, mountPath: /run/frr, readOnly: true}
            - {name: iproute2, mountPath: /etc/iproute2}
            # A container's own /proc/sys is read-only.
            - {name: sysctls, mountPath: /host/proc/sys/net}
            {{- if .Values.hostPaths.ovn }}
            - {name: ovn, mountPath: /run/ovn, readOnly: true}
            {{- end }}
            {{- if .Values.tlsSecret }}
            - {name: tls, mountPath: /etc/ovn-bgp-agent-tls, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ .Release.Name | quote }}}
        - name: sysctls
          hostPath: {path: /proc/sys/net, type: Directory}
        {{- range $name, $path := .Values.hostPaths }}
        {{- if $path }}
        - name: {{ $name }}
          hostPath: {path: {{ quote $path }}, type: {{ ternary "DirectoryOrCreate" "Directory" (eq $name "iproute2") }}}
        {{- end }}
        {{- end }}
        {{- with .Values.tlsSecret }}
        - name: tls
          secret: {secretName: {{ quote . }}}
        {{- end }}
