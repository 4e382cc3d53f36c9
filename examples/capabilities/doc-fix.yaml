# yaml-language-server: $schema=../../schemas/manifest.json
name: doc-fix
description: Bring the docs in line with the code; it can write only under docs/
persona: engineer

contract:
  requires: [read_file, list_dir, grep_simple, edit_file]
  forbids: [shell_exec, write_file, create_file]
  scope:
    write: ["docs/**"]

inputs:
  topic:
    description: What to check
    positional: true
    default: everything

prompt:
  system: |
    You keep documentation true. Check each command, name, default and limit in docs/ against the
    code, and correct the docs where they differ. Keep the author's voice. If the code looks wrong
    and the docs right, change nothing and say so. End with a list of your corrections.
  user: Check {{ topic }}.
