{{- $name := include "prodcon.name" . }}
{{- $operator := list . "operator" }}

{{- define "prodcon.binding" }}
{{- $ := first . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 1 }}, name: {{ last . }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "prodcon.name" $ }}-operator, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "prodcon.metadata" $operator | nindent 2 }}
---
# In its own namespace: the election, its keys, and the bundled ZooKeeper.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "prodcon.metadata" $operator | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $name }}-operator], verbs: [get, patch]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ $name }}-keys], verbs: [get, create, patch]}
  {{- if not .Values.externalZookeeper.hosts }}
  {{- if not (include "prodcon.ownCertificate" .) }}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ $name }}-authority, {{ $name }}-tls], verbs: [get, create, patch]}
  {{- end }}
  # To finish an update that the StatefulSet cannot.
  - {apiGroups: [apps], resources: [statefulsets], resourceNames: [{{ $name }}-zookeeper], verbs: [get]}
  - apiGroups: [""]
    resources: [pods]
    resourceNames:
      {{- range until (int .Values.zookeeper.replicas) }}
      - {{ $name }}-zookeeper-{{ . }}
      {{- end }}
    verbs: [get, delete]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "prodcon.metadata" $operator | nindent 2 }}
{{- include "prodcon.binding" (list . "Role" (print $name "-operator")) }}

{{- range $namespace := .Values.watchNamespaces | default (list "") }}
{{- $kind := $namespace | empty | ternary "ClusterRole" "Role" }}
{{- range $object := list $kind (print $kind "Binding") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $object }}
metadata:
  name: {{ $name }}-jobs
  {{- with $namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "prodcon.labels" $operator | nindent 4 }}
{{- if eq $object $kind }}
rules:
  # Deleting is for ttlSecondsAfterFinished.
  - {apiGroups: [prodcon.dev], resources: [producerconsumers], verbs: [get, list, watch, delete]}
  # Where owner references are policed, owning a pod takes the right to its owner's finalizers.
  - {apiGroups: [prodcon.dev], resources: [producerconsumers/finalizers], verbs: [update]}
  - {apiGroups: [prodcon.dev], resources: [producerconsumers/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, create, delete]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [prodcon-zookeeper], verbs: [get, create, patch]}
  # A namespace's credentials follow from its UID, so a namespace made again under the same name inherits nothing.
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
{{- else }}
{{- include "prodcon.binding" (list $ $kind (print $name "-jobs")) }}
{{- end }}
{{- end }}
{{- end }}

{{- if .Values.rbac.aggregate }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-view
  labels:
    {{- include "prodcon.labels" (list . "rbac") | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [prodcon.dev]
    resources: [producerconsumers, producerconsumers/status, producerconsumers/scale]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-edit
  labels:
    {{- include "prodcon.labels" (list . "rbac") | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - {apiGroups: [prodcon.dev], resources: [producerconsumers], verbs: [create, update, patch, delete, deletecollection]}
  - {apiGroups: [prodcon.dev], resources: [producerconsumers/scale], verbs: [update, patch]}
{{- end }}
