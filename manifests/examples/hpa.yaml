# Scales the consumers with the backlog. The metric is the operator's, and reaches the autoscaler through Prometheus
# and an adapter for external metrics. The job never ends, so delete it when you are done.
apiVersion: prodcon.dev/v1alpha1
kind: ProducerConsumer
metadata: {name: hpa}
spec:
  producers:
    demo: {items: 0, interval: 100ms}
  # No replicas here, so that applying this file again does not undo the autoscaler's work.
  consumers:
    demo: {duration: 500ms}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: hpa}
spec:
  scaleTargetRef: {apiVersion: prodcon.dev/v1alpha1, kind: ProducerConsumer, name: hpa}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: External
      external:
        metric:
          name: prodcon_job_backlog_items
          selector: {matchLabels: {job_name: hpa}}
        target: {type: AverageValue, averageValue: "20"}
