# A standing queue: there are no producers, so you feed it and end it.
#
#   seq 20 | prodcon put queue
#   prodcon close queue
apiVersion: prodcon.dev/v1alpha1
kind: ProducerConsumer
metadata: {name: queue}
spec:
  consumers:
    image: python:3-slim
    command: [factor, --, "{}"]
    replicas: 2
