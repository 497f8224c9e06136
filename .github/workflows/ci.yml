name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        command:
          - .ci/run
          - make package-test
          - make image-test BASE=python:3.15-slim-trixie
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - uses: actions/setup-node@v6
        with:
          node-version: 26
      - name: Allow the sandbox its user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: ${{ contains(matrix.command, 'image') && 'sudo --preserve-env=PATH' || '' }} ${{ matrix.command }}

  publish:
    if: github.ref_type == 'tag'
    needs: check
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build the wheel, which must have the tag's version
        run: |
          pipx run build
          test -f "dist/janitor_github_app-${GITHUB_REF_NAME#v}-py3-none-any.whl"
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - name: Publish the image
        env:
          REGISTRY: ${{ vars.IMAGE_REGISTRY }}
          REGISTRY_USER: ${{ vars.IMAGE_REGISTRY_USER || github.actor }}
          REGISTRY_TOKEN: ${{ secrets.IMAGE_REGISTRY_TOKEN || github.token }}
        run: |
          image="${REGISTRY:?set the repository variable IMAGE_REGISTRY}/${GITHUB_REPOSITORY,,}"
          docker login "$REGISTRY" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_TOKEN"
          docker buildx build --file deploy/Dockerfile --platform linux/amd64,linux/arm64 --push \
            --tag "$image:${GITHUB_REF_NAME#v}" --tag "$image:latest" --metadata-file metadata.json .
          echo "$image@$(jq --raw-output '."containerimage.digest"' metadata.json)" >dist/IMAGE
      - name: Publish the release
        working-directory: dist
        run: |
          sha256sum -- * >../SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes ./* ../SHA256SUMS
