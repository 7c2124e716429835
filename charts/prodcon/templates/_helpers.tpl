{{/* The start of every name. It leaves room for the longest ending, that of a ZooKeeper pod's revision label. */}}
{{- define "prodcon.name" -}}
{{ contains "prodcon" .Release.Name | ternary .Release.Name (print .Release.Name "-prodcon") | trunc 40 | trimSuffix "-" }}
{{- end }}

{{/* Takes (list $ COMPONENT). Pods carry only these, so that a new chart version by itself restarts none. */}}
{{- define "prodcon.selector" -}}
app.kubernetes.io/name: prodcon
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "prodcon.labels" -}}
{{ include "prodcon.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
{{- end }}

{{/* Takes (list $ COMPONENT). The name, namespace and labels of most objects. */}}
{{- define "prodcon.metadata" -}}
name: {{ include "prodcon.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "prodcon.labels" . | nindent 2 }}
{{- end }}

{{/* Takes (list $ IMAGE). */}}
{{- define "prodcon.image" -}}
{{- $ := first . }}{{ $image := last . -}}
{{ with $.Values.imageRegistry | default $image.registry }}{{ . }}/{{ end }}{{ $image.repository }}
{{- if $image.digest }}@{{ $image.digest }}{{ else }}:{{ $image.tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}

{{- define "prodcon.zookeeperHosts" -}}
{{- $hosts := list }}
{{- range until (int .Values.zookeeper.replicas) }}
{{- $hosts = append $hosts (printf "%s-zookeeper-%d.%s.svc:2181" (include "prodcon.name" $) . $.Release.Namespace) }}
{{- end }}
{{- .Values.externalZookeeper.hosts | default (join "," $hosts) }}
{{- end }}

{{/* The user's own Secret for the bundled servers, or nothing. Values reused from release 0.1.0 have no `tls`. */}}
{{- define "prodcon.ownCertificate" -}}
{{ dig "tls" "secret" "" .Values.zookeeper }}
{{- end }}

{{/* What every pod needs for the restricted Pod Security Standard, and to pull its image. */}}
{{- define "prodcon.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  {{- with .Values.runAsUser }}
  runAsUser: {{ int64 . }}
  runAsGroup: {{ int64 . }}
  fsGroup: {{ int64 . }}
  fsGroupChangePolicy: OnRootMismatch
  {{- end }}
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes (list $ IMAGE). It ends inside securityContext, to which a container may add. */}}
{{- define "prodcon.container" -}}
image: {{ include "prodcon.image" . | quote }}
imagePullPolicy: {{ (last .).pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "prodcon.placement" -}}
{{- $values := get (first .).Values (last .) -}}
affinity:
  {{- if $values.affinity }}
  {{- toYaml $values.affinity | nindent 2 }}
  {{- else }}
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels: {{- include "prodcon.selector" . | nindent 14 }}
  {{- end }}
{{- range $key := list "priorityClassName" "nodeSelector" "tolerations" "topologySpreadConstraints" }}
{{- with get $values $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "prodcon.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "prodcon.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "prodcon.selector" . | nindent 6 }}
{{- end }}
