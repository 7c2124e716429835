# For the classroom: a buffer of five that fills while the producers run, and empties after them.
# Three consumers share two permits, so one of them always waits.
#
#   kubectl apply -f lab.yaml
#   kubectl logs --follow --prefix --all-containers --max-log-requests 10 --selector prodcon.dev/job=lab
#
# Or, without a cluster: prodcon run lab.yaml
apiVersion: prodcon.dev/v1alpha1
kind: ProducerConsumer
metadata: {name: lab}
spec:
  owner: your-name # or your student number, in quotes
  producers:
    replicas: 2
    demo: {items: 10, interval: 300ms}
  consumers:
    replicas: 3
    demo: {duration: 1s}
  buffer: {capacity: 5}
  semaphore: {permits: 2}
