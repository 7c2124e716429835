# A pod template gives the command volumes, variables, resources and time to finish.
apiVersion: v1
kind: ConfigMap
metadata: {name: template}
data:
  words: |
    apple
    banana
    cherry
---
apiVersion: prodcon.dev/v1alpha1
kind: ProducerConsumer
metadata: {name: template}
spec:
  producers:
    image: python:3-slim
    command: [cat, /input/words]
    template:
      spec:
        volumes: [{name: input, configMap: {name: template}}]
        containers:
          - name: main
            volumeMounts: [{name: input, mountPath: /input}]
  consumers:
    image: python:3-slim
    command: [sh, -c, 'echo "$GREETING, $1"', _, "{}"]
    template:
      spec:
        terminationGracePeriodSeconds: 120
        containers:
          - name: main
            env: [{name: GREETING, value: Hello}]
            resources:
              requests: {cpu: 50m, memory: 32Mi}
              limits: {memory: 128Mi}
  ttlSecondsAfterFinished: 3600
