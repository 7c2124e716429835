# Lists files, measures them on three pods, loads them into SQLite in batches through one writer, and then sums them up.
#
#   kubectl apply -f catalogue.yaml
#   prodcon results catalogue --follow
apiVersion: prodcon.dev/v1alpha1
kind: ProducerConsumer
metadata: {name: measure}
spec:
  producers: {image: "python:3-slim", command: [find, /usr/bin, -type, f]}
  consumers: {image: "python:3-slim", command: [stat, --format, "%s %n", --, "{}"], replicas: 3}
  results: {}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: catalogue}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 100Mi}}}
---
apiVersion: prodcon.dev/v1alpha1
kind: ProducerConsumer
metadata: {name: load}
spec:
  producers: {fromJob: measure}
  consumers:
    image: python:3-slim
    batch: {size: 100, wait: 2s}
    # A batch can run twice, so each row replaces any earlier one of its name.
    command:
      - python3
      - -c
      - |
        import sqlite3, sys
        with sqlite3.connect("/data/files.db") as db:
            db.execute("create table if not exists files (size integer, name text primary key)")
            db.executemany("replace into files values (?, ?)", (line[:-1].split(" ", 1) for line in sys.stdin))
    template:
      spec:
        volumes: [{name: data, persistentVolumeClaim: {claimName: catalogue}}]
        containers: [{name: main, volumeMounts: [{name: data, mountPath: /data}]}]
  semaphore: {permits: 1}
---
apiVersion: prodcon.dev/v1alpha1
kind: ProducerConsumer
metadata: {name: catalogue}
spec:
  barrier: {after: [load]}
  producers: {image: "python:3-slim", command: [echo, /data/files.db]}
  consumers:
    image: python:3-slim
    command:
      - python3
      - -c
      - |
        import sqlite3, sys
        print("%d files, %d bytes" % sqlite3.connect(sys.argv[1]).execute("select count(*), sum(size) from files").fetchone())
      - "{}"
    template:
      spec:
        volumes: [{name: data, persistentVolumeClaim: {claimName: catalogue}}]
        containers: [{name: main, volumeMounts: [{name: data, mountPath: /data}]}]
  results: {}
