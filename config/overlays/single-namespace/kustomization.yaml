# Manages only the namespace that it runs in, with no rights outside it. Set `namespace` to your own, which must exist.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: databases
resources:
  - ../../base
patches:
  - patch: |
      $patch: delete
      apiVersion: v1
      kind: Namespace
      metadata:
        name: fdb-operator
  - target: {kind: ClusterRole, name: fdb-operator}
    options: {allowKindChange: true}
    patch: |
      - {op: replace, path: /kind, value: Role}
  - target: {kind: ClusterRoleBinding, name: fdb-operator}
    options: {allowKindChange: true}
    patch: |
      - {op: replace, path: /kind, value: RoleBinding}
      - {op: replace, path: /roleRef/kind, value: Role}
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: fdb-operator
        namespace: fdb-operator
      spec:
        template:
          spec:
            containers:
              - name: operator
                env:
                  - name: WATCH_NAMESPACE
                    valueFrom:
                      fieldRef:
                        fieldPath: metadata.namespace
