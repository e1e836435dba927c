# Both configurations bear CAPMOX's names. clusterctl deletes the old ones when it upgrades; any
# other way of installing overwrites them, so none is left calling a manager that is gone.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: capmox-validating-webhook-configuration
  annotations:
    cert-manager.io/inject-ca-from: capve-system/capve-serving-cert
webhooks:
  - name: validation.capve.cluster.x-k8s.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    # Requests for v1alpha1 arrive converted.
    matchPolicy: Equivalent
    timeoutSeconds: 10
    clientConfig:
      service:
        namespace: capve-system
        name: capve-webhook-service
        port: 443
        path: /validate
    rules:
      - apiGroups: [infrastructure.cluster.x-k8s.io]
        apiVersions: [v1alpha2]
        operations: [CREATE, UPDATE]
        resources:
          - proxmoxclusters
          - proxmoxclustertemplates
          - proxmoxidentities
          - proxmoxmachines
          - proxmoxmachinetemplates
    # A finalizer can then be removed even while the manager is down.
    matchConditions:
      - name: spec-is-new-or-changed
        expression: oldObject == null || object.spec != oldObject.spec
---
# capve rewrites nothing that a user wrote. This empty list displaces CAPMOX's defaulting webhooks.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: capmox-mutating-webhook-configuration
webhooks: []
