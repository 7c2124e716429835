# Two ordinary programs. Each line that find prints is an item, and takes the place of {}.
# What sha256sum prints is stored, and this prints it in the order of the items: prodcon results checksums --follow
apiVersion: prodcon.dev/v1alpha1
kind: ProducerConsumer
metadata: {name: checksums}
spec:
  producers: {image: "python:3-slim", command: [find, /usr/lib, -type, f]}
  consumers: {image: "python:3-slim", command: [sha256sum, "{}"], replicas: 3, workers: 2}
  buffer: {capacity: 100}
  semaphore: {permits: 4}
  results: {}
