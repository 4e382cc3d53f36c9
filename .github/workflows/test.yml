name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/checkout@v5
        with:
          repository: oasis-tcs/sarif-spec
          path: target/sarif-spec
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup default 1.95.0
      # Ubuntu keeps user namespaces from programs that have no AppArmor profile.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
        env:
          SARIF_SCHEMA: target/sarif-spec/sarif-2.1/schema/sarif-schema-2.1.0.json

  macos:
    runs-on: macos-15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup default 1.95.0
      - run: cargo test --locked
      # The tests of the sandbox need bubblewrap, so `verify` tries sandbox-exec's walls.
      - run: cargo run --locked -- verify
      - run: .ci/real-tools target/debug/yori-code
