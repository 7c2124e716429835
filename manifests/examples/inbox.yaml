# A standing queue that has no pods while it is empty, and an application that feeds it through a gateway.
# The application here puts three numbers, one of them twice. Add more from its pod:
#
#   kubectl exec inbox-app -- python3 -c \
#     'import urllib.request as web; web.urlopen("http://127.0.0.1:7470/v1/items", b"1001")'
apiVersion: prodcon.dev/v1alpha1
kind: ProducerConsumer
metadata: {name: inbox}
spec:
  consumers:
    image: python:3-slim
    command: [factor, --, "{}"]
    autoscale: {min: 0, max: 8, idleAfter: 20s}
  buffer: {deduplicate: WhilePending}
---
apiVersion: v1
kind: Pod
metadata:
  name: inbox-app
  # This label lets the pod through ZooKeeper's NetworkPolicy, whatever its value.
  labels: {prodcon.dev/job: inbox-app}
spec:
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 5
  securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
  volumes:
    - {name: zookeeper, secret: {secretName: prodcon-zookeeper}}
  initContainers:
    - name: gateway
      image: prodcon:0.3.0 # the image that the chart installed
      args: [gateway, inbox]
      restartPolicy: Always
      volumeMounts: [{name: zookeeper, mountPath: /prodcon-zookeeper, readOnly: true}]
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
  containers:
    - name: app
      image: python:3-slim
      command:
        - python3
        - -uc
        - |
          import signal, time, urllib.request as web

          def put(items):
              while True:
                  try:
                      return print(web.urlopen("http://127.0.0.1:7470/v1/items?lines=true", items).read().decode())
                  except OSError as error:  # the queue may be full, or not up yet
                      print(error)
                      time.sleep(1)

          put(b"6\n15\n6\n77\n")
          signal.pause()
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
