apiVersion: v1
kind: ServiceAccount
metadata:
  name: fdb-operator
---
# What managing clusters takes. The operator cannot run a command in a pod.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fdb-operator
rules:
  - apiGroups: [apps.foundationdb.org]
    resources: [foundationdbclusters, foundationdbbackups, foundationdbrestores]
    verbs: [get, list, watch, patch] # patch sets the finalizer and the managed-by annotation, and removes the rotate-tls annotation
  - apiGroups: [apps.foundationdb.org]
    resources: [foundationdbclusters/status, foundationdbbackups/status, foundationdbrestores/status]
    verbs: [update]
  - apiGroups: [apps.foundationdb.org]
    resources: [foundationdbclusters, foundationdbrestores]
    verbs: [create, delete] # the scratch cluster and the restore that verify a backup
  - apiGroups: [apps.foundationdb.org]
    resources: [foundationdbrestores]
    verbs: [update] # the restore of a cluster's restoreFrom, which it also creates
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, create, update, delete] # the agents of backups and restores
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get, list, watch, patch] # sets those of its own claims to Retain
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, delete] # delete is for deletionPolicy: Delete
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [get] # whether a claim can grow
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, patch, delete] # delete withdraws an application's Secret
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  - apiGroups: [cert-manager.io]
    resources: [certificates]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [cert-manager.io]
    resources: [certificates/status]
    verbs: [patch] # asks for a renewal
  - apiGroups: [cert-manager.io]
    resources: [certificaterequests]
    verbs: [list, watch]
  - apiGroups: [cert-manager.io]
    resources: [issuers, clusterissuers]
    verbs: [get]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch] # taints, and the label that faultDomain.key names
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch] # whether one accepts an application's Secret; their UIDs tell a copy of a cluster
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, create, update] # whether the official operator runs, and which installation of this one manages a resource
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fdb-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: fdb-operator
subjects:
  - kind: ServiceAccount
    name: fdb-operator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fdb-operator-leader
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fdb-operator-leader
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: fdb-operator-leader
subjects:
  - kind: ServiceAccount
    name: fdb-operator
