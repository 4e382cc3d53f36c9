# yaml-language-server: $schema=../../schemas/manifest.json
# yori-code commit-message --staged | jq -r '.subject + "\n\n" + .body' | git commit -F -
name: commit-message
description: Write a commit message for a change; use it with --staged

contract:
  requires: [read_file]
  forbids: [edit_file, create_file, write_file, shell_exec]

inputs:
  change:
    type: files
    description: The files whose change to describe

prompt:
  system: |
    Write the commit message for this change. The subject is in the imperative and says what the
    change does. The body says why, where the change shows it. Invent no reason and no ticket.
  user: "{{ change }}"

output:
  kind: json
  schema:
    type: object
    required: [subject, body]
    properties:
      subject: { type: string, maxLength: 72 }
      body: { type: string }
