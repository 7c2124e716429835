{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "prodcon.metadata" (list . "operator") | nindent 2 }}
    {{- with .Values.podMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "prodcon.selector" (list . "operator") | nindent 6 }}
  podMetricsEndpoints:
    - {port: metrics, interval: {{ .Values.podMonitor.interval }}}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "prodcon.metadata" (list . "jobs") | nindent 2 }}
    {{- with .Values.podMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  namespaceSelector:
    {{- with .Values.watchNamespaces }}
    matchNames: {{ toJson . }}
    {{- else }}
    any: true
    {{- end }}
  selector:
    matchExpressions: [{key: prodcon.dev/role, operator: Exists}]
  podTargetLabels: [prodcon.dev/job, prodcon.dev/role]
  podMetricsEndpoints:
    - {port: prodcon-metrics, interval: {{ .Values.podMonitor.interval }}}
{{- end }}
