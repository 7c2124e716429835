# What `make demo` runs: two producers outpace three consumers, which share four permits. No image of your own is needed.
apiVersion: prodcon.dev/v1alpha1
kind: ProducerConsumer
metadata: {name: demo}
spec:
  producers:
    replicas: 2
    demo: {items: 60, interval: 100ms}
  consumers:
    replicas: 3
    workers: 2
    demo: {duration: 400ms}
  buffer: {capacity: 20}
  semaphore: {permits: 4}
