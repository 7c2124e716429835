# Calls a service once per row of a table, at most 50 times a second and 8 at once, and keeps one result per row.
#
#   kubectl apply -f backfill.yaml
#   { echo Order,Email; seq 1000 | sed 's/.*/&,user&@example.org/'; echo 1001,nobody; } > orders.csv
#   prodcon put backfill orders.csv --csv --close
#   prodcon results backfill --follow --take > enriched.txt
#   prodcon dead backfill list
apiVersion: prodcon.dev/v1alpha1
kind: ProducerConsumer
metadata: {name: backfill}
spec:
  consumers:
    image: python:3-slim
    # Your own program goes here. This one makes an HTTP call with nothing but bash.
    command:
      - bash
      - -c
      - |
        exec 3<>/dev/tcp/orders/8080 || exit 75
        printf 'POST / HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s' $((${#1} + ${#2} + 1)) "$1 $2" >&3
        read -rd '' reply <&3
        case $reply in
          "HTTP/1.0 200"*) echo "${reply##*$'\n'}" ;;
          "HTTP/1.0 400"*) echo "${reply##*$'\n'}" >&2; exit 65 ;;
          *) exit 75 ;;
        esac
      - enrich
      - "{order}"
      - "{email}"
    columns: [order, email]
    replicas: 4
    workers: 2
    tagLogs: true
  rateLimit: {items: 50, per: 1s}
  semaphore: {permits: 8} # also while pods are replaced or scaled
  retry: {fatalExitCodes: [65], laterExitCodes: [75], tolerateDead: 20}
  results: {}
---
# The rest stands in for the service. It logs when each call came and how many were open, and is busy now and then.
apiVersion: v1
kind: Service
metadata: {name: orders}
spec: {clusterIP: None, selector: {app: orders}}
---
apiVersion: v1
kind: Pod
metadata: {name: orders, labels: {app: orders}}
spec:
  terminationGracePeriodSeconds: 0
  securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
  containers:
    - name: main
      image: python:3-slim
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}
      command:
        - python3
        - -c
        - |
          import http.server, itertools, os, time
          calls, at_work = itertools.count(1), set()

          class Orders(http.server.BaseHTTPRequestHandler):
              def do_POST(self):
                  at_work.add(self)
                  os.write(1, f"{time.time():.3f} {len(at_work)}\n".encode())
                  order, _, email = self.rfile.read(int(self.headers["Content-Length"])).decode().partition(" ")
                  time.sleep(0.05)
                  at_work.remove(self)
                  status = 503 if next(calls) % 97 == 0 else 200 if "@" in email else 400
                  self.send_response_only(status)
                  self.end_headers()
                  self.wfile.write(f"{order},{email.partition('@')[2] or 'no address'}".encode())

          http.server.ThreadingHTTPServer(("", 8080), Orders).serve_forever()
