# A tag such as v0.1.0 publishes the image for amd64 and arm64, the manifest, the chart and the plugin.
# It needs the variable IMAGE (registry/repository), and the secrets REGISTRY_USER and REGISTRY_PASSWORD.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
env:
  IMAGE: ${{ vars.IMAGE }}
  REGISTRY_USER: ${{ secrets.REGISTRY_USER }}

jobs:
  build:
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
      - name: Check the tag against the versions
        run: |
          grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
          grep -Fx "version: ${GITHUB_REF_NAME#v}" config/helm/fdb-operator/Chart.yaml
      - name: Build the image, and see its programs start
        run: |
          docker build --tag built .
          docker run --rm built --version
          docker run --rm --entrypoint /usr/local/bin/fdb-agent built --version
      - name: Build the plugin
        run: |
          cargo rustc --locked --release --bin kubectl-fdb -- -C target-feature=+crt-static
          mkdir out
          tar -czf "out/kubectl-fdb-linux-$ARCH.tar.gz" LICENSE -C target/release kubectl-fdb
      - name: Push the image
        env:
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "${IMAGE%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
          docker tag built "$IMAGE:${GITHUB_REF_NAME#v}-$ARCH"
          docker push "$IMAGE:${GITHUB_REF_NAME#v}-$ARCH"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: out

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {path: out, merge-multiple: true}
      - name: Join the two images under one tag
        env:
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "${IMAGE%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
          image=$IMAGE:${GITHUB_REF_NAME#v}
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
          docker run --rm "$image" manifest --image "$image" >out/install.yaml
      - name: Publish the files
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sed -i "s|^  repository: .*|  repository: $IMAGE|" config/helm/fdb-operator/values.yaml
          helm package config/helm/fdb-operator --destination out
          (cd out && sha256sum -- * >../SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes out/* SHA256SUMS
