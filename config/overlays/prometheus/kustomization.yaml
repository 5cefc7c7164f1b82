# The operator, with its metrics, alerts and dashboard given to Prometheus Operator and Grafana.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: fdb-operator
resources:
  - ../../base
  - ../../monitoring
