# Written by `make generate`. Do not edit.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: prodcon.prodcon-system
  labels:
    app.kubernetes.io/name: prodcon
    app.kubernetes.io/instance: "prodcon"
    app.kubernetes.io/component: operator
    app.kubernetes.io/version: "0.3.0"
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [prodcon.dev]
        apiVersions: [v1alpha1]
        resources: [producerconsumers]
        operations: [CREATE, UPDATE]
  variables:
    - name: objectApplied
      expression: object.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].orValue('')
    - name: oldObjectApplied
      expression: oldObject.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].orValue('')
  validations:
    - expression: "!('autoscale' in dyn(object).spec.consumers && dyn(object).spec.consumers['autoscale'] == null || variables.objectApplied.contains('\"autoscale\":null')) || oldObject != null && ('autoscale' in dyn(oldObject).spec.consumers && dyn(oldObject).spec.consumers['autoscale'] == null || variables.oldObjectApplied.contains('\"autoscale\":null'))"
      message: "spec.consumers.autoscale: has no value; write one, such as autoscale: {}, or remove the line"
    - expression: "!('batch' in dyn(object).spec.consumers && dyn(object).spec.consumers['batch'] == null || variables.objectApplied.contains('\"batch\":null')) || oldObject != null && ('batch' in dyn(oldObject).spec.consumers && dyn(oldObject).spec.consumers['batch'] == null || variables.oldObjectApplied.contains('\"batch\":null'))"
      message: "spec.consumers.batch: has no value; write one, such as batch: {}, or remove the line"
    - expression: "!('producers' in dyn(object).spec && dyn(object).spec['producers'] == null || variables.objectApplied.contains('\"producers\":null')) || oldObject != null && ('producers' in dyn(oldObject).spec && dyn(oldObject).spec['producers'] == null || variables.oldObjectApplied.contains('\"producers\":null'))"
      message: "spec.producers: has no value; write one, such as producers: {demo: {}}, or remove the line"
    - expression: "!('rateLimit' in dyn(object).spec && dyn(object).spec['rateLimit'] == null || variables.objectApplied.contains('\"rateLimit\":null')) || oldObject != null && ('rateLimit' in dyn(oldObject).spec && dyn(oldObject).spec['rateLimit'] == null || variables.oldObjectApplied.contains('\"rateLimit\":null'))"
      message: "spec.rateLimit: has no value; write one, such as rateLimit: {items: 10}, or remove the line"
    - expression: "!('results' in dyn(object).spec && dyn(object).spec['results'] == null || variables.objectApplied.contains('\"results\":null')) || oldObject != null && ('results' in dyn(oldObject).spec && dyn(oldObject).spec['results'] == null || variables.oldObjectApplied.contains('\"results\":null'))"
      message: "spec.results: has no value; write one, such as results: {}, or remove the line"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: prodcon.prodcon-system
  labels:
    app.kubernetes.io/name: prodcon
    app.kubernetes.io/instance: "prodcon"
    app.kubernetes.io/component: operator
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: prodcon.prodcon-system
  validationActions: [Deny]
