# yaml-language-server: $schema=@SCHEMA@
name: "@NAME@"
description: Explain one part of this project

contract:
  requires: [read_file, list_dir, grep_simple]
  forbids: [edit_file, create_file, write_file, shell_exec]

inputs:
  topic:
    description: What to explain
    positional: true
    default: the project as a whole

prompt:
  system: Read the files before you answer, and cite them as path:line.
  user: Explain {{ topic }} to a newcomer.
