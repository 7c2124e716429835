# A Unix pipeline across pods: each line of one job's results is an item of the next. The stages run side by side, and
# a slow one holds back those before it. The last job starts once the pipeline has succeeded.
#
#   kubectl apply -f pipeline.yaml
#   prodcon results hex --follow
#
# Or, without a cluster: prodcon run pipeline.yaml
apiVersion: prodcon.dev/v1alpha1
kind: ProducerConsumer
metadata: {name: factors}
spec:
  producers: {image: "python:3-slim", command: [seq, "2", "100"]}
  consumers: {image: "python:3-slim", command: [factor, --, "{}"], replicas: 2}
  results: {}
---
# Reads a line such as "12: 2 2 3". It prints nothing for that one, so the next stage gets only the primes.
apiVersion: prodcon.dev/v1alpha1
kind: ProducerConsumer
metadata: {name: primes}
spec:
  producers: {fromJob: factors}
  consumers:
    image: python:3-slim
    command: [sh, -c, 'read -r number first others; [ -n "$others" ] || echo "$first"']
  results: {}
---
apiVersion: prodcon.dev/v1alpha1
kind: ProducerConsumer
metadata: {name: hex}
spec:
  producers: {fromJob: primes}
  consumers: {image: "python:3-slim", command: [printf, '%d is %#x\n', "{}", "{}"]}
  results: {}
---
apiVersion: prodcon.dev/v1alpha1
kind: ProducerConsumer
metadata: {name: summary}
spec:
  barrier: {after: [hex]}
  producers: {image: "python:3-slim", command: [echo, "those are all the primes up to 100"]}
  consumers: {image: "python:3-slim", command: [cat]}
  results: {}
