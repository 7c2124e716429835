# For the classroom: two producers fill a buffer of five, and three consumers share two permits, so one always waits.
# It runs until you delete it. Start it, and follow its log:
#
#   kubectl apply -f lab.yaml
#   kubectl wait prodcon/lab --for condition=Ready --timeout 5m
#   kubectl logs --follow --prefix --all-containers --tail 50 --max-log-requests 20 --selector prodcon.dev/job=lab
#
# In a second terminal, try these. The log leaves out pods that start later, so follow it anew after each.
# More consumers do no more work, since they wait for the same two permits:
#
#   kubectl scale prodcon lab --replicas 5
#
# With one producer the buffer runs empty, and the consumers wait for items:
#
#   kubectl patch prodcon lab --type merge --patch '{"spec": {"producers": {"replicas": 1}}}'
#
# A pod that is deleted finishes its item, returns its permit and leaves:
#
#   kubectl delete pod --selector prodcon.dev/job=lab,prodcon.dev/role=consumer,prodcon.dev/index=0
#
# A pod that is frozen loses its ZooKeeper session after 10 s, and the others take over what it held:
#
#   prodcon chaos lab --faults freeze --duration 1s
#
# When you are done:
#
#   kubectl delete -f lab.yaml
#
# Without a cluster, `prodcon run lab.yaml` shows the same log until Ctrl-C.
apiVersion: prodcon.dev/v1alpha1
kind: ProducerConsumer
metadata: {name: lab}
spec:
  owner: your-name # or your student number, in quotes
  producers:
    replicas: 2
    demo: {items: 0, interval: 700ms}
  consumers:
    replicas: 3
    demo: {duration: 1s}
  buffer: {capacity: 5}
  semaphore: {permits: 2}
