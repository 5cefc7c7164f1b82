# Kubernetes always lets a pod's own node in, so the readiness probes need no rule.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: foundationdb
spec:
  podSelector:
    matchExpressions:
      - {key: foundationdb.org/managed-cluster, operator: Exists}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - {port: 4480}
        - {port: 4500, endPort: 4627} # 64 servers in a pod
      from:
        # Name the operator's namespace here and below, if it is another.
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: fdb-operator}
          podSelector:
            matchLabels: {app.kubernetes.io/name: fdb-operator}
        - podSelector:
            matchLabels: {app.kubernetes.io/name: fdb-operator}
    - ports:
        - {port: 4500, endPort: 4627}
      from:
        - podSelector:
            matchExpressions:
              - {key: foundationdb.org/managed-cluster, operator: Exists}
        - podSelector:
            matchExpressions:
              - {key: foundationdb.org/managed-backup-agent, operator: Exists}
        # Applications: pods of this namespace with the label, and all pods of a namespace that has it.
        - podSelector:
            matchLabels: {foundationdb.org/client: "true"}
        - namespaceSelector:
            matchLabels: {foundationdb.org/client: "true"}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: foundationdb-backup-agents
spec:
  podSelector:
    matchExpressions:
      - {key: foundationdb.org/managed-backup-agent, operator: Exists}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - {port: 4480}
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: fdb-operator}
          podSelector:
            matchLabels: {app.kubernetes.io/name: fdb-operator}
        - podSelector:
            matchLabels: {app.kubernetes.io/name: fdb-operator}
