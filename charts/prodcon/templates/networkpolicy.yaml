{{- if .Values.networkPolicy.enabled }}
{{- $operator := list . "operator" }}
{{- $zookeeper := list . "zookeeper" }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "prodcon.metadata" $operator | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "prodcon.selector" $operator | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: metrics}]
{{- if not .Values.externalZookeeper.hosts }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "prodcon.metadata" $zookeeper | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "prodcon.selector" $zookeeper | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 2888}, {port: 3888}]
      from:
        - podSelector:
            matchLabels: {{- include "prodcon.selector" $zookeeper | nindent 14 }}
    - ports: [{port: 2181}]
      from:
        - podSelector:
            matchLabels: {{- include "prodcon.selector" $operator | nindent 14 }}
        - podSelector:
            matchExpressions: [{key: prodcon.dev/job, operator: Exists}]
          namespaceSelector:
            {{- with .Values.watchNamespaces }}
            matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}]
            {{- else }} {}
            {{- end }}
{{- end }}
{{- end }}
