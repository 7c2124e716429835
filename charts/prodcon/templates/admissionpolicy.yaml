{{- /*
Refuses a field such as `results:` with no value, which would otherwise count as absent. The CRD cannot: its rules do not
see a null, and `kubectl apply` leaves one only in its annotation. An install with no rights on the cluster goes without.
*/}}
{{- if and (or .Values.crd.install .Values.rbac.aggregate) (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}
{{- $name := print (include "prodcon.name" .) "." .Release.Namespace }}
{{- $switches := dict "producers" "{demo: {}}" "results" "{}" "rateLimit" "{items: 10}" "consumers.batch" "{}" "consumers.autoscale" "{}" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "prodcon.labels" (list . "operator") | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [prodcon.dev]
        apiVersions: [v1alpha1]
        resources: [producerconsumers]
        operations: [CREATE, UPDATE]
  variables:
    {{- range $object := list "object" "oldObject" }}
    - name: {{ $object }}Applied
      expression: {{ $object }}.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].orValue('')
    {{- end }}
  validations:
    {{- range $path, $example := $switches }}
    {{- $field := splitList "." $path | last }}
    {{- $parent := print "spec." $path | trimSuffix (print "." $field) }}
    {{- $isNull := printf "('%[2]s' in dyn(OBJECT).%[1]s && dyn(OBJECT).%[1]s['%[2]s'] == null || variables.OBJECTApplied.contains('\"%[2]s\":null'))" $parent $field }}
    {{- /* A job that had the null before may still be changed. */}}
    - expression: {{ printf "!%s || oldObject != null && %s" (replace "OBJECT" "object" $isNull) (replace "OBJECT" "oldObject" $isNull) | quote }}
      message: "spec.{{ $path }}: has no value; write one, such as {{ $field }}: {{ $example }}, or remove the line"
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "prodcon.labels" (list . "operator") | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
