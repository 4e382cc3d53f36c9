# Reviews a pull request's diff and shows the findings in code scanning.
# Copy it to .github/workflows/, set the variable YORI_CODE_GIT to the URL of yori-code's
# repository, and the secret GEMINI_API_KEY.
name: review

on: pull_request

permissions:
  contents: read
  security-events: write

jobs:
  lense:
    # A pull request from a fork gets no secrets.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    steps:
      # Before the checkout, so that no cargo config of the pull request takes part.
      - name: Install yori-code
        env:
          SOURCE: ${{ vars.YORI_CODE_GIT }}
        run: cargo install --locked --git "$SOURCE"

      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false

      - name: Review the change, trusting only its base
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
          GEMINI_API_KEY: ${{ secrets.GEMINI_API_KEY }}
        run: >-
          yori-code lense --diff "$BASE" --trust "$BASE" --fail-on high
          --format sarif > "$RUNNER_TEMP/lense.sarif"

      - uses: github/codeql-action/upload-sarif@v4
        if: ${{ !cancelled() }}
        with:
          sarif_file: ${{ runner.temp }}/lense.sarif
