# Apply it in each namespace that has databases: kubectl apply -n NAMESPACE -k config/network-policy
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - policy.yaml
