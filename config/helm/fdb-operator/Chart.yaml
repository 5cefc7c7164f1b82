apiVersion: v2
name: fdb-operator
description: A TLS-first Kubernetes operator for FoundationDB
version: 0.2.0
appVersion: 0.2.0
