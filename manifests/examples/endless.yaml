# For experiments: a job that runs until it is deleted. docs/walkthrough.md scales it, harms it and watches it.
apiVersion: prodcon.dev/v1alpha1
kind: ProducerConsumer
metadata: {name: endless}
spec:
  producers:
    demo: {items: 0, interval: 100ms}
  consumers:
    replicas: 2
    demo: {duration: 500ms}
  buffer: {capacity: 20}
  semaphore: {permits: 4}
