# Reviews a pull request, and posts the findings as inline comments. It needs no code scanning
# licence, so it works in a private repository too.
# Copy it to .github/workflows/, fill in WHEEL below, and set the secret GEMINI_API_KEY.
name: review

on: pull_request

permissions:
  contents: read
  pull-requests: write

env:
  # The URL of yori-code's wheel for Linux on x86-64.
  WHEEL: https://example.org/yori_code.whl

jobs:
  lense:
    # A pull request from a fork or from Dependabot gets no secrets. For forks, see review-forks.yml.
    if: >-
      github.event.pull_request.head.repo.full_name == github.repository
      && github.event.pull_request.user.login != 'dependabot[bot]'
    runs-on: ubuntu-latest
    steps:
      # Before the checkout, so that no file of the pull request takes part.
      - name: Install yori-code
        run: pipx install "$WHEEL"

      - uses: reviewdog/action-setup@v1
        with:
          reviewdog_version: v0.20.3

      # The pull request's own commit, since comments are placed on its lines.
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0
          persist-credentials: false

      - name: Restore what earlier pushes paid for
        uses: actions/cache/restore@v5
        with:
          path: ${{ runner.temp }}/state/yori-code/workspaces/*/reviews
          key: yori-code-${{ github.event.number }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: yori-code-${{ github.event.number }}-

      # The pull request's text goes through variables, so that no shell reads it as code.
      - name: Review the change, trusting only its base
        id: review
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
          TITLE: ${{ github.event.pull_request.title }}
          BODY: ${{ github.event.pull_request.body }}
          GEMINI_API_KEY: ${{ secrets.GEMINI_API_KEY }}
          XDG_STATE_HOME: ${{ runner.temp }}/state
        run: |
          status=0
          yori-code lense --diff "$BASE" --trust "$BASE" --fail-on high \
            --intent="$TITLE: ${BODY:0:8000}" --format rdjson > "$RUNNER_TEMP/lense.json" || status=$?
          if [ "$status" -le 1 ]; then echo finished=true >> "$GITHUB_OUTPUT"; fi
          exit "$status"

      # Also after findings have failed the gate, or the review was stopped.
      - name: Save it for the next push
        if: ${{ always() }}
        uses: actions/cache/save@v5
        with:
          path: ${{ runner.temp }}/state/yori-code/workspaces/*/reviews
          key: yori-code-${{ github.event.number }}-${{ github.run_id }}-${{ github.run_attempt }}

      # Only after a review that finished, since reviewdog deletes the comments that it is not given again.
      - name: Post the findings
        if: ${{ !cancelled() && steps.review.outputs.finished }}
        env:
          REVIEWDOG_GITHUB_API_TOKEN: ${{ github.token }}
        run: >-
          reviewdog -f=rdjson -name=lense -reporter=github-pr-review -filter-mode=nofilter
          < "$RUNNER_TEMP/lense.json"

  # Fails if the pull request lets a capability do more, so that a person looks before it is merged.
  # It needs no key, so it runs for forks too.
  grants:
    runs-on: ubuntu-latest
    permissions:
      contents: read
    steps:
      - name: Install yori-code
        run: pipx install "$WHEEL"

      # The merge of the pull request, whose first parent is the base.
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2
          persist-credentials: false

      - name: Say what each capability newly may do
        run: yori-code validate --against HEAD^1
