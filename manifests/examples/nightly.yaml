# The same job every night. The suspended job is the template, and a CronJob runs a copy of it.
# One item here fails, and one gets stuck the first time. To start a night now, and to look at it in the morning:
#
#   kubectl apply -f nightly.yaml
#   kubectl create job tonight --from cronjob/nightly
#   kubectl get prodcon --selector prodcon.dev/rerun-of=nightly     # the NAME of each night's copy
#   prodcon items NAME                                              # what is in work, and since when
#   prodcon items NAME stop 13                                      # fail that attempt, so that it runs again
#   prodcon dead NAME list                                          # what has failed for good
#   kubectl logs --selector prodcon.dev/job=NAME --tail -1 | grep '^item=7 '
apiVersion: prodcon.dev/v1alpha1
kind: ProducerConsumer
metadata: {name: nightly}
spec:
  suspend: true
  ttlSecondsAfterFinished: 604800 # each copy stays for a week
  producers: {image: "python:3-slim", command: [seq, "20"]}
  consumers:
    image: python:3-slim
    replicas: 2
    tagLogs: true
    command:
      - sh
      - -c
      - |
        case $1/$PRODCON_ATTEMPT in
          7/*) echo "report $1 has no data" >&2; exit 1 ;;
          13/1) sleep 86400 ;;
        esac
        echo "report $1 is sent"
      - report
      - "{}"
  retry: {maxAttempts: 2, tolerateDead: 5}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: "0 2 * * *"
  concurrencyPolicy: Forbid # with --wait, no night starts while the last one runs
  jobTemplate:
    spec:
      backoffLimit: 0 # another try would make another copy
      template:
        spec:
          serviceAccountName: nightly
          restartPolicy: Never
          securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: rerun
              image: prodcon:0.3.0 # the image that the chart installed
              args: [rerun, nightly, --wait]
              securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: nightly}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: nightly}
rules: [{apiGroups: [prodcon.dev], resources: [producerconsumers], verbs: [get, list, create]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: nightly}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nightly}
subjects: [{kind: ServiceAccount, name: nightly}]
