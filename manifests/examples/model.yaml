# A script that loads a model for 20 s, and then answers each line with a line. It starts once per worker.
#
#   kubectl apply -f model.yaml
#   prodcon results model --follow
#
# Or, without a cluster: prodcon run model.yaml
apiVersion: prodcon.dev/v1alpha1
kind: ProducerConsumer
metadata: {name: model}
spec:
  producers: {image: "python:3-slim", command: [seq, "500"]}
  consumers:
    image: python:3-slim
    io: Lines
    replicas: 2
    timeout: 10s # for each item; the first also gets startupTimeout
    command:
      - python3
      - -c
      - |
        import sys, time
        print("loading the model", file=sys.stderr)
        time.sleep(20)
        for line in sys.stdin:
            time.sleep(0.05)
            print(int(line), "is", "odd" if int(line) % 2 else "even")
  results: {}
