{{- $name := include "prodcon.name" . }}
{{- $operator := list . "operator" }}
{{- $external := .Values.externalZookeeper }}
{{- $own := include "prodcon.ownCertificate" . }}
{{- if and $external.hosts $own }}
{{- fail "zookeeper.tls.secret is for the bundled ZooKeeper; with externalZookeeper.hosts, set externalZookeeper.tls.secret" }}
{{- end }}
{{- if and (not $external.hosts) (or $external.digestSecret $external.saslSecret $external.tls.secret) }}
{{- fail "externalZookeeper has credentials or TLS, and no hosts" }}
{{- end }}
{{- if and $external.tls.clientCertificate (not $external.tls.secret) }}
{{- fail "externalZookeeper.tls.clientCertificate needs externalZookeeper.tls.secret" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "prodcon.metadata" $operator | nindent 2 }}
spec:
  replicas: {{ .Values.operator.replicas }}
  selector:
    matchLabels: {{- include "prodcon.selector" $operator | nindent 6 }}
  template:
    metadata:
      labels: {{- include "prodcon.selector" $operator | nindent 8 }}
      {{- with .Values.operator.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}-operator
      {{- include "prodcon.pod" . | nindent 6 }}
      {{- include "prodcon.placement" $operator | nindent 6 }}
      containers:
        - name: operator
          {{- include "prodcon.container" (list . .Values.image) | nindent 10 }}
          args:
            - operator
            - --name={{ $name }}
            - --log=error,prodcon={{ .Values.operator.logLevel }}
            - --log-format={{ .Values.logFormat }}
            - --pod-log-format={{ .Values.logFormat }}
            - --zookeeper={{ include "prodcon.zookeeperHosts" . }}
            {{- if $external.hosts }}
            - --root={{ $external.root }}
            {{- else }}
            - --bundled
            {{- end }}
            {{- if or $external.tls.secret $own }}
            - --tls-ca=/tls/ca.crt
            {{- else if not $external.hosts }}
            - --issue-certificates={{ dig "tls" "lifetime" "90d" .Values.zookeeper }}
            {{- end }}
            {{- if $external.tls.clientCertificate }}
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            {{- end }}
            - --namespace-quota={{ .Values.namespaceQuota }}
            {{- range .Values.watchNamespaces }}
            - --watch={{ . }}
            {{- end }}
            - --image={{ include "prodcon.image" (list . .Values.image) }}
            - --image-pull-policy={{ .Values.image.pullPolicy }}
            {{- range .Values.imagePullSecrets }}
            - --image-pull-secret={{ . }}
            {{- end }}
            {{- with .Values.runAsUser }}
            - --run-as-user={{ int64 . }}
            {{- end }}
          env:
            - name: PRODCON_POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            {{- with $external.digestSecret }}
            - name: PRODCON_AUTH
              valueFrom: {secretKeyRef: {name: {{ . | quote }}, key: auth}}
            {{- end }}
            {{- with $external.saslSecret }}
            - name: PRODCON_SASL
              valueFrom: {secretKeyRef: {name: {{ . | quote }}, key: sasl}}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 7471}
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml .Values.operator.resources | nindent 12 }}
          {{- with $external.tls.secret | default $own }}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret:
            secretName: {{ . | quote }}
            {{- if $own }}
            items: [{key: ca.crt, path: ca.crt}]
            {{- end }}
          {{- end }}
{{- if gt (int .Values.operator.replicas) 1 }}
---
{{ include "prodcon.disruptionBudget" $operator }}
{{- end }}
