# Turns on what the defaults leave off, for `helm lint`.
imageRegistry: mirror.example
imagePullSecrets: [mirror]
runAsUser: null
watchNamespaces: [one, two]
podMonitor: {enabled: true, labels: {release: prometheus}}
operator:
  replicas: 2
  priorityClassName: high
  nodeSelector: {pool: system}
  tolerations: [{operator: Exists}]
externalZookeeper:
  hosts: zk.example:2281
  digestSecret: zk
  saslSecret: zk
  tls: {secret: zk-tls, clientCertificate: true}
