{{- if not .Values.externalZookeeper.hosts }}
{{- $name := print (include "prodcon.name" .) "-zookeeper" }}
{{- $zookeeper := list . "zookeeper" }}
{{- $values := .Values.zookeeper }}
{{- $script := .Files.Get "files/zookeeper.sh" }}
{{- $tls := include "prodcon.ownCertificate" . | default (print (include "prodcon.name" .) "-tls") }}

{{- /* Two empty servers could outvote the one that has the data. The volumes are asked, since they outlive a release. */}}
{{- $volume := lookup "v1" "PersistentVolumeClaim" .Release.Namespace (printf "data-%s-0" $name) }}
{{- $servers := dig "metadata" "labels" "prodcon.dev/servers" (toString $values.replicas) $volume }}
{{- if ne $servers (toString $values.replicas) }}
{{- fail (printf "zookeeper.replicas cannot change from %s to %v, since that could lose the data on the volumes. Let the jobs finish, uninstall, delete the PersistentVolumeClaims data-%s-*, and install again." $servers $values.replicas $name) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "prodcon.metadata" $zookeeper | nindent 2 }}
data:
  zookeeper.sh: | {{- $script | trim | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "prodcon.metadata" $zookeeper | nindent 2 }}
spec:
  clusterIP: None
  selector: {{- include "prodcon.selector" $zookeeper | nindent 4 }}
  ports:
    - {name: client, port: 2181}
{{- range until (int $values.replicas) }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-{{ . }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "prodcon.labels" $zookeeper | nindent 4 }}
spec:
  # Servers must reach each other to become ready.
  publishNotReadyAddresses: true
  selector:
    statefulset.kubernetes.io/pod-name: {{ $name }}-{{ . }}
  ports:
    - {name: client, port: 2181}
    - {name: quorum, port: 2888}
    - {name: election, port: 3888}
{{- end }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "prodcon.metadata" $zookeeper | nindent 2 }}
spec:
  serviceName: {{ $name }}
  replicas: {{ $values.replicas }}
  # No server is ready until a quorum is up, so none may wait for another.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "prodcon.selector" $zookeeper | nindent 6 }}
  template:
    metadata:
      labels: {{- include "prodcon.selector" $zookeeper | nindent 8 }}
      # Servers with different Secrets for TLS may not trust each other, so the operator replaces them together.
      annotations: {{- merge (dict "prodcon.dev/script" (sha256sum $script) "prodcon.dev/tls" $tls) $values.podAnnotations | toYaml | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      {{- include "prodcon.pod" . | nindent 6 }}
      {{- include "prodcon.placement" $zookeeper | nindent 6 }}
      containers:
        - name: zookeeper
          {{- include "prodcon.container" (list . $values.image) | nindent 10 }}
            {{- if .Values.runAsUser }}
            # The data's group, whoever the user is. fsGroup would not change it on a hostPath volume, as kind's are.
            runAsGroup: 65532
            {{- end }}
          command: [bash, /scripts/zookeeper.sh, start]
          env:
            - {name: SERVERS, value: {{ $values.replicas | quote }}}
            - {name: NAMESPACE, value: {{ .Release.Namespace | quote }}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: ZK_SERVER_HEAP, value: {{ int $values.heapMegabytes | quote }}}
          ports:
            - {name: client, containerPort: 2181}
            - {name: quorum, containerPort: 2888}
            - {name: election, containerPort: 3888}
          # Loading a large snapshot takes minutes.
          startupProbe:
            exec: {command: [bash, /scripts/zookeeper.sh, alive]}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 300
          livenessProbe:
            exec: {command: [bash, /scripts/zookeeper.sh, alive]}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            exec: {command: [bash, /scripts/zookeeper.sh, ready]}
            periodSeconds: 3
            timeoutSeconds: 5
            failureThreshold: 2
          resources: {{- toYaml $values.resources | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: scripts, mountPath: /scripts, readOnly: true}
            - {name: keys, mountPath: /keys, readOnly: true}
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: scripts, configMap: {name: {{ $name }}}}
        # The operator makes this Secret when it first starts, so that no manifest holds one.
        - name: keys
          secret:
            secretName: {{ include "prodcon.name" . }}-keys
            items:
              - {key: quorum, path: quorum}
              - {key: superDigest, path: superDigest}
        - name: tls
          secret:
            secretName: {{ $tls | quote }}
            items:
              - {key: ca.crt, path: ca.crt}
              - {key: tls.crt, path: tls.crt}
              - {key: tls.key, path: tls.key}
  volumeClaimTemplates:
    - metadata:
        name: data
        labels:
          # A claim template cannot be edited, so this also makes kubectl apply refuse another size.
          prodcon.dev/servers: {{ $values.replicas | quote }}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $values.storage.className }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests: {storage: {{ $values.storage.size }}}
{{- if and $values.podDisruptionBudget (gt (int $values.replicas) 1) }}
---
{{ include "prodcon.disruptionBudget" $zookeeper }}
{{- end }}
{{- end }}
