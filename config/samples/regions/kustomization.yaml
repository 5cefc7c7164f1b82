# Two regions, and a third place that is the satellite of both.
# Apply one site with `-l site=NAME`, and then link them: see docs/regions.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - sites.yaml
patches:
  - target: {kind: FoundationDBCluster}
    path: every-site.yaml
