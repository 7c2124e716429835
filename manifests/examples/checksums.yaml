# Two ordinary programs. Each line that find prints is an item, and takes the place of {}.
# The checksums are in: kubectl logs --tail -1 --selector prodcon.dev/job=checksums,prodcon.dev/role=consumer
apiVersion: prodcon.dev/v1alpha1
kind: ProducerConsumer
metadata: {name: checksums}
spec:
  producers: {image: "python:3-slim", command: [find, /usr/lib, -type, f]}
  consumers: {image: "python:3-slim", command: [sha256sum, "{}"], replicas: 3, workers: 2}
  buffer: {capacity: 100}
  semaphore: {permits: 4}
