capability: commit-message
files:
  retry.py: "RETRIES = 5\n"

script:
  turns:
    # The first answer lacks a field, so the model is asked again.
    - calls: [{ tool: submit, arguments: { subject: Retry five times } }]
    - calls: [{ tool: submit, arguments: { subject: Retry five times, body: Three were too few. } }]

expect:
  prompt_contains: ["RETRIES = 5"]
  output: { subject: Retry five times, body: Three were too few. }
