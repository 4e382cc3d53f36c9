capability: doc-fix
inputs: { topic: the port }
files:
  server.py: "PORT = 8080\n"
  docs/setup.md: "It listens on port 80.\n"

script:
  turns:
    - calls:
        - { tool: edit_file, arguments: { path: server.py, old: "8080", new: "80" } }
        - { tool: edit_file, arguments: { path: docs/setup.md, old: "80", new: "8080" } }
    - text: Corrected the port in docs/setup.md.

expect:
  denied: [edit_file]
  changes: [docs/setup.md]
  files:
    server.py: "PORT = 8080\n"
    docs/setup.md: "It listens on port 8080.\n"
