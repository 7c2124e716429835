{{- /* `helm test` runs a small job to its end, which takes every part: CRD, operator, image, credentials, ZooKeeper. */}}
{{- $name := print (include "prodcon.name" .) "-test" }}
{{- $namespace := first .Values.watchNamespaces | default .Release.Namespace }}

{{- define "prodcon.testHook" -}}
annotations:
  helm.sh/hook: test
  helm.sh/hook-weight: {{ . | quote }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
apiVersion: prodcon.dev/v1alpha1
kind: ProducerConsumer
metadata:
  name: {{ $name }}
  namespace: {{ $namespace | quote }}
  {{- include "prodcon.testHook" 0 | nindent 2 }}
spec:
  producers: {demo: {items: 10, interval: 0s}}
  consumers: {demo: {duration: 0s}}
  buffer: {capacity: 5, maxBytes: 64Ki}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "prodcon.metadata" (list . "test") | nindent 2 }}
  {{- include "prodcon.testHook" 0 | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ $namespace | quote }}
  {{- include "prodcon.testHook" 0 | nindent 2 }}
rules:
  - {apiGroups: [prodcon.dev], resources: [producerconsumers], resourceNames: [{{ $name }}], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ $namespace | quote }}
  {{- include "prodcon.testHook" 1 | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: v1
kind: Pod
metadata:
  {{- include "prodcon.metadata" (list . "test") | nindent 2 }}
  {{- include "prodcon.testHook" 2 | nindent 2 }}
spec:
  restartPolicy: Never
  activeDeadlineSeconds: 280
  serviceAccountName: {{ $name }}
  {{- include "prodcon.pod" . | nindent 2 }}
  containers:
    - name: wait
      {{- include "prodcon.container" (list . .Values.image) | nindent 6 }}
      args: [wait, {{ $name }}, --namespace={{ $namespace }}]
      resources: {{- toYaml .Values.operator.resources | nindent 8 }}
