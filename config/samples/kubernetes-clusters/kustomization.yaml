# One zone for each of three Kubernetes clusters.
# Apply one site with `-l site=NAME`, and then link them: see docs/regions.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - sites.yaml
patches:
  - target: {kind: FoundationDBCluster}
    path: every-site.yaml
