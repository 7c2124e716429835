# Put in front of every image's repository, in place of its own registry. For mirrors.
imageRegistry: ""
# Names of pull secrets. Job pods use the same names, from their own namespace.
imagePullSecrets: []

# prodcon's image: the operator, and the sidecar and worker of every job pod.
image:
  registry: ""
  repository: prodcon
  # Empty is the chart's appVersion.
  tag: ""
  # Wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent

# text or json, for the operator and for job pods.
logFormat: text

# The user and group of every pod, job pods included. null leaves them to the platform, as OpenShift wants.
# ZooKeeper's group stays 65532, so that its data opens after a change.
runAsUser: 65532

# The namespaces whose jobs are run. Empty is all. With names, the operator gets rights in those alone.
watchNamespaces: []

# What the jobs of one namespace may reserve of ZooKeeper's memory. A job that does not fit waits as Pending.
namespaceQuota: 512Mi

crd:
  # The CRD is upgraded with the chart, and outlives it, so that an uninstall deletes no job.
  install: true

rbac:
  # Adds jobs to Kubernetes' own view, edit and admin roles.
  aggregate: true

networkPolicy:
  enabled: true

# Needs the Prometheus Operator.
podMonitor:
  enabled: false
  labels: {}
  interval: 15s

operator:
  # One leads, and the others stand by.
  replicas: 1
  logLevel: info
  resources:
    requests: {cpu: 20m, memory: 32Mi}
    limits: {memory: 256Mi}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  # Empty prefers one pod per node.
  affinity: {}
  topologySpreadConstraints: []

# The bundled ensemble. It is left out when externalZookeeper.hosts is set.
zookeeper:
  # 1, 3, 5 or 7. Fixed for the life of the volumes.
  replicas: 3
  image:
    registry: docker.io
    repository: library/zookeeper
    tag: 3.9.5
    digest: ""
    pullPolicy: IfNotPresent
  # Keep it at twice what all namespaces reserve at once, and the memory limit at 1.5 times this.
  heapMegabytes: 1024
  resources:
    requests: {cpu: 100m, memory: 512Mi}
    limits: {memory: 1536Mi}
  storage:
    # Four snapshots of the data, and about 1Gi of logs.
    size: 8Gi
    # Empty is the cluster's default.
    className: ""
  tls:
    # Of the certificates that the operator issues, from 3m up. It renews them after a third of this.
    lifetime: 90d
    # Your own Secret in place of those, with `ca.crt`, `tls.crt`, and `tls.key` as PKCS#8. The certificate must name
    # every server, as in prodcon-zookeeper-0.prodcon-system.svc.
    secret: ""
  podDisruptionBudget: true
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  # Empty prefers one pod per node.
  affinity: {}
  topologySpreadConstraints: []

externalZookeeper:
  # Each server by itself, as in zk-0.example:2181,zk-1.example:2181
  hosts: ""
  # The node that holds all of prodcon's data. Its parent must exist.
  root: /prodcon
  # A Secret whose key `auth` holds user:password of a digest identity that may create the root. Only the operator
  # gets it.
  digestSecret: ""
  # A Secret whose key `sasl` holds user:password for SASL DIGEST-MD5. Every sidecar gets it.
  saslSecret: ""
  tls:
    # A Secret whose key `ca.crt` holds the servers' authority. Setting it turns TLS on.
    secret: ""
    # Also present that Secret's `tls.crt` and `tls.key`. Every sidecar gets them.
    clientCertificate: false
