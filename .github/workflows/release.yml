# A tag builds every package and makes a release of them. Started by hand, this only builds.
# Registries get the packages only if the repository's variable PUBLISH is "true".
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUST_VERSION: "1.95"
  TAG: ${{ github.event_name == 'push' && github.ref_name || '' }}
  # Where `toolweir new` takes the library from.
  TOOLWEIR_RELEASE_GIT: ${{ github.server_url }}/${{ github.repository }}
  TOOLWEIR_RELEASE_REV: ${{ github.sha }}

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - &checkout
        uses: actions/checkout@v5
        with:
          persist-credentials: false
      - &node
        uses: actions/setup-node@v5
        with:
          node-version: 24
          package-manager-cache: false
      - &rust
        run: rustup toolchain install "$RUST_VERSION" --profile minimal && rustup default "$RUST_VERSION"
      - run: cargo test --workspace --locked
      - run: cargo package --workspace --exclude toolweir-survey --exclude toolweir-testkit --locked
      - &stamp
        run: node packaging/stamp.ts "$GITHUB_REPOSITORY" "$TAG"

  # Each platform is compiled once: its archive and its npm package hold the wheel's program.
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: linux-x64, runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { platform: linux-arm64, runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { platform: darwin-x64, runner: macos-15-intel, target: x86_64-apple-darwin }
          - { platform: darwin-arm64, runner: macos-15, target: aarch64-apple-darwin }
          - { platform: win32-x64, runner: windows-2025, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    env:
      PLATFORM: ${{ matrix.platform }}
      # The assembler is not on the runner, so aws-lc takes the objects that it ships.
      AWS_LC_SYS_PREBUILT_NASM: "1"
    steps:
      - run: git config --global core.autocrlf false
      - *checkout
      - *node
      - *stamp
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - uses: PyO3/maturin-action@v1
        with:
          rust-toolchain: ${{ env.RUST_VERSION }}
          target: ${{ matrix.target }}
          manylinux: "2_28"
          docker-options: -e TOOLWEIR_RELEASE_GIT -e TOOLWEIR_RELEASE_REV
          args: --release --out wheels
      - name: Take the tour, and archive the program
        run: |
          python -m zipfile --extract wheels/*.whl wheel
          mkdir "toolweir-$PLATFORM" archives
          cp wheel/*.data/scripts/toolweir* LICENSE "toolweir-$PLATFORM"
          chmod +x "toolweir-$PLATFORM"/toolweir*
          "toolweir-$PLATFORM/toolweir" demo
          tar -czf "archives/toolweir-$PLATFORM.tar.gz" "toolweir-$PLATFORM"
      - uses: actions/upload-artifact@v4
        with:
          name: packages-${{ matrix.platform }}
          path: |
            wheels
            archives

  npm:
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - *checkout
      - *node
      - *stamp
      - &packages
        uses: actions/download-artifact@v5
        with:
          pattern: packages-*
          merge-multiple: true
          path: dist
      - run: |
          programs=()
          for archive in dist/archives/*.tar.gz; do
            tar -xzf "$archive"
            folder=$(basename "$archive" .tar.gz)
            programs+=("${folder#toolweir-}=$(echo "$folder"/toolweir*)")
          done
          node packaging/npm/pack.ts out/npm "${programs[@]}"
          cp server.json out
      - uses: actions/upload-artifact@v4
        with:
          name: packages-npm
          path: out

  image:
    strategy:
      matrix:
        include:
          - { arch: amd64, runner: ubuntu-24.04 }
          - { arch: arm64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - *checkout
      - *node
      - *stamp
      - run: |
          docker build --tag "toolweir:$ARCH" \
            --build-arg TOOLWEIR_RELEASE_GIT --build-arg TOOLWEIR_RELEASE_REV \
            --label "io.modelcontextprotocol.server.name=$(jq -r .name server.json)" \
            --label "org.opencontainers.image.source=$TOOLWEIR_RELEASE_GIT" .
          docker run --rm "toolweir:$ARCH" call notes_create title=Tea
          docker save --output "$ARCH.tar" "toolweir:$ARCH"
      - uses: actions/upload-artifact@v4
        with:
          name: image-${{ matrix.arch }}
          path: ${{ matrix.arch }}.tar

  release:
    if: github.event_name == 'push'
    needs: [test, npm, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - *packages
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          mkdir assets
          cp dist/*/* assets
          cd assets
          sha256sum -- * >../SHA256SUMS
          gh release create "$TAG" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes ./* ../SHA256SUMS

  publish-crates:
    if: vars.PUBLISH == 'true'
    needs: release
    runs-on: ubuntu-24.04
    environment: release
    steps:
      - *checkout
      - *rust
      - env:
          CARGO_REGISTRY_TOKEN: ${{ secrets.CARGO_REGISTRY_TOKEN }}
        run: cargo publish --workspace --locked --no-verify

  publish-wheels:
    if: vars.PUBLISH == 'true'
    needs: release
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      id-token: write
    steps:
      - *packages
      - uses: pypa/gh-action-pypi-publish@release/v1
        with:
          packages-dir: dist/wheels

  publish-npm:
    if: vars.PUBLISH == 'true'
    needs: release
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      id-token: write
    steps:
      - *node
      - *packages
      - name: Publish the programs, and then the launcher that needs them
        env:
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}
        run: |
          registry=$(npm config get registry)
          npm config set "${registry#https:}:_authToken" "$NPM_TOKEN"
          for tarball in ./dist/npm/toolweir-[a-z]*.tgz ./dist/npm/toolweir-[0-9]*.tgz; do
            npm publish --provenance --access public "$tarball"
          done

  publish-image:
    if: vars.PUBLISH == 'true'
    needs: release
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      packages: write
    steps:
      - *packages
      - uses: actions/download-artifact@v5
        with:
          pattern: image-*
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          image=$(jq -r '.packages[] | select(.registryType == "oci").identifier' dist/server.json)
          docker login "${image%%/*}" --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          for arch in amd64 arm64; do
            docker load --input "$arch.tar"
            docker tag "toolweir:$arch" "$image-$arch"
            docker push "$image-$arch"
          done
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"

  # The MCP registry looks for the server's name in each published package, so it comes last.
  publish-server:
    needs: [publish-wheels, publish-npm, publish-image]
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      id-token: write
    steps:
      - *packages
      - working-directory: dist
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh release download --repo modelcontextprotocol/registry --output - \
            --pattern mcp-publisher_linux_amd64.tar.gz | tar -xz mcp-publisher
          ./mcp-publisher login github-oidc
          ./mcp-publisher publish
