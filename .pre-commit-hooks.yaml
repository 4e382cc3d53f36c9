# Each hook has a twin, ending in -system, that uses an installed yori-code instead of building one.

- &validate
  id: yori-code-validate
  name: yori-code validate
  description: Check all manifests and personas when one of them changes
  entry: yori-code validate --hook
  language: rust
  files: '^(\.yori/)?capabilities/(personas/[^/]+\.md|[^/]+\.(?i:toml|ya?ml))$'
  types: []
  # pre-commit never names a deleted file, so the hook looks for deletions itself.
  always_run: true
  require_serial: true

- <<: *validate
  id: yori-code-validate-system
  language: system

- &grants
  <<: *validate
  id: yori-code-grants
  name: yori-code grants
  description: Stop a commit that lets a capability do more, and say what it newly may do
  args: [--against, HEAD]

- <<: *grants
  id: yori-code-grants-system
  language: system

- &lense
  id: yori-code-lense
  name: yori-code lense
  description: Review the staged changes, and stop the commit on a high or critical finding
  entry: yori-code lense --staged --fail-on high
  language: rust
  pass_filenames: false
  always_run: true
  stages: [pre-commit]

- <<: *lense
  id: yori-code-lense-system
  language: system
