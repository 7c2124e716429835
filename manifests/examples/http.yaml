# A long-lived worker, for programs that are slow to start. It claims items from the sidecar over HTTP.
apiVersion: prodcon.dev/v1alpha1
kind: ProducerConsumer
metadata: {name: http}
spec:
  producers: {image: "python:3-slim", command: [seq, "50"]}
  consumers:
    image: python:3-slim
    replicas: 2
    io: Http
    command:
      - python3
      - -uc
      - |
        import os, urllib.error, urllib.request

        def post(path):
            return urllib.request.urlopen(os.environ["PRODCON_URL"] + path, data=b"")

        while True:
            try:
                reply = post("/v1/claims?wait=30s")
                if reply.status == 200:
                    number = int(reply.read())
                    print(number, "squared is", number * number)
                    post(f"/v1/claims/{reply.headers['Prodcon-Claim']}/ack")
            except urllib.error.HTTPError as error:
                if error.code == 410:  # The job is over, or this pod is leaving.
                    break
                if error.code != 409:  # The claim was lost, and the item is handed out again.
                    raise
