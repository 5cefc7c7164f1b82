# Deleting a CRD deletes every resource of its kind, and deleting a namespace deletes all that is in it. So the API server
# refuses both, and reversing an installation removes only the operator. docs/install.md says how to remove the rest.
#
# No admission policy can protect another, so a finalizer keeps these two. They go on working after a `kubectl delete`.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fdb-operator-guard
  finalizers: [foundationdb.org/guard]
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  failurePolicy: Fail
  # The defaults are written out. Helm applies on the server's side, and would take them for a conflict with kubectl.
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: ["*"]
        resources: [customresourcedefinitions]
        operations: [DELETE]
        scope: "*"
      - apiGroups: [""]
        apiVersions: ["*"]
        resources: [namespaces]
        operations: [DELETE]
        scope: "*"
  validations:
    - expression: >-
        request.resource.resource != 'customresourcedefinitions' || !(oldObject.metadata.name in [
        'foundationdbclusters.apps.foundationdb.org',
        'foundationdbbackups.apps.foundationdb.org',
        'foundationdbrestores.apps.foundationdb.org'])
      reason: Forbidden
      message: >-
        it is kept, as deleting it would delete every resource of its kind, and so stop databases or their backups.
        To remove it on purpose, see "Uninstalling" in the operator's docs/install.md
    - expression: >-
        request.resource.resource != 'namespaces' || !has(oldObject.metadata.labels)
        || !('foundationdb.org/guarded' in oldObject.metadata.labels)
      reason: Forbidden
      message: >-
        it is kept, as it may hold databases. To remove it on purpose, first take off its label foundationdb.org/guarded
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fdb-operator-guard
  finalizers: [foundationdb.org/guard]
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  policyName: fdb-operator-guard
  validationActions: [Deny]
