# A tag such as v0.2.0 makes a GitHub release with a wheel and an archive for each platform.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04 }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm }
          - { target: x86_64-apple-darwin, runner: macos-15-intel }
          - { target: aarch64-apple-darwin, runner: macos-15 }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # On Linux it builds in a container with an old C library, so that the binary runs widely.
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: "2_28"
          rust-toolchain: 1.95.0
          args: --release --out dist
      - name: Try the wheel, and pack its binary as an archive
        env:
          TARGET: ${{ matrix.target }}
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install --no-index dist/*.whl
          cp "$RUNNER_TEMP/venv/bin/yori-code" .
          test "$(./yori-code --version)" = "yori-code ${GITHUB_REF_NAME#v}"
          ./yori-code test lense
          mkdir out
          cp dist/*.whl out
          tar -czf "out/yori-code-$GITHUB_REF_NAME-$TARGET.tar.gz" yori-code README.md LICENSE-*
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.target }}
          path: out

  release:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          merge-multiple: true
      - name: Publish them with their checksums
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum yori* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes yori* SHA256SUMS
