# `yori-code test @NAME@` plays these model turns through the real gate, with no key.
capability: "@NAME@"
inputs:
  topic: the greeting
files:
  hello.py: print('hello')

script:
  turns:
    - calls:
        - { tool: read_file, arguments: { path: hello.py } }
        - { tool: write_file, arguments: { path: hello.py, content: "" } }
    - text: It prints a greeting (hello.py:1).

expect:
  prompt_contains: [the greeting]
  denied: [write_file]
  changes: []
  output_contains: ["hello.py:1"]
