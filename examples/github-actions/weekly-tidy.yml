# Runs a capability every week, and pushes what it changed as a branch for a person to review.
# Copy it to .github/workflows/ and weekly-tidy.toml to capabilities/, fill in WHEEL below, and set
# the secret GEMINI_API_KEY.
name: weekly-tidy

on:
  schedule:
    - cron: "0 5 * * 1"
  workflow_dispatch:

permissions:
  contents: write

env:
  # The URL of yori-code's wheel for Linux on x86-64.
  WHEEL: https://example.org/yori_code.whl

jobs:
  tidy:
    runs-on: ubuntu-latest
    steps:
      - name: Install yori-code
        run: pipx install "$WHEEL"

      - uses: actions/checkout@v5
        with:
          fetch-depth: 0

      - name: Leave a branch, if there is anything to mend
        env:
          GEMINI_API_KEY: ${{ secrets.GEMINI_API_KEY }}
          BRANCH: tidy/${{ github.run_id }}-${{ github.run_attempt }}
        run: |
          yori-code weekly-tidy --hold --max-usd 1 --json > "$RUNNER_TEMP/run.json"
          if [ "$(jq '.changes | length' "$RUNNER_TEMP/run.json")" -gt 0 ]; then
            yori-code apply --branch "$BRANCH" --message "Bring the docs up to date"
            git push origin "$BRANCH"
          fi
