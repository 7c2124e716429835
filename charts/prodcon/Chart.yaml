apiVersion: v2
name: prodcon
description: Runs any two programs as a bounded, crash-safe producer/consumer job
type: application
version: 0.3.0
appVersion: 0.3.0
# Native sidecar containers are on by default from 1.29.
kubeVersion: ">=1.29.0-0"
keywords: [operator, zookeeper, queue, batch]
annotations:
  artifacthub.io/license: Apache-2.0
  artifacthub.io/operator: "true"
