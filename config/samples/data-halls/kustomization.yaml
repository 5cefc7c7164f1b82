# One resource for each of three data halls. Give each a nodeSelector for its hall.
# Apply one site with `-l site=NAME`, and then link them: see docs/regions.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - sites.yaml
patches:
  - target: {kind: FoundationDBCluster}
    path: every-site.yaml
