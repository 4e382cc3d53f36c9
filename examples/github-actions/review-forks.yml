# Reviews a pull request from a fork, without checking it out.
# Copy it to .github/workflows/, fill in WHEEL below, and set the secret GEMINI_API_KEY.
#
# `pull_request_target` has the repository's secrets, so nothing of the fork may run here. Only the
# base is checked out, and yori-code reads the fork's commits from git. Add no step that builds them.
name: review-forks

on:
  pull_request_target:
    types: [labeled, synchronize]

permissions:
  contents: read
  pull-requests: write

env:
  # The URL of yori-code's wheel for Linux on x86-64.
  WHEEL: https://example.org/yori_code.whl

jobs:
  lense:
    # Anyone can open a pull request, so a review is paid for only once a maintainer adds this label.
    if: >-
      github.event.pull_request.head.repo.full_name != github.repository
      && contains(github.event.pull_request.labels.*.name, 'review')
    runs-on: ubuntu-latest
    env:
      BASE: ${{ github.event.pull_request.base.sha }}
      HEAD: ${{ github.event.pull_request.head.sha }}
    steps:
      - name: Install yori-code
        run: pipx install "$WHEEL"

      - uses: reviewdog/action-setup@v1
        with:
          reviewdog_version: v0.20.3

      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false

      - name: Fetch the fork's commits
        env:
          GH_TOKEN: ${{ github.token }}
        run: git -c credential.helper='!gh auth git-credential' fetch --no-tags origin "$HEAD"

      # The pull request's text goes through variables, so that no shell reads it as code.
      - name: Review them
        id: review
        env:
          TITLE: ${{ github.event.pull_request.title }}
          BODY: ${{ github.event.pull_request.body }}
          GEMINI_API_KEY: ${{ secrets.GEMINI_API_KEY }}
        run: |
          status=0
          yori-code lense --diff "$BASE...$HEAD" --trust "$BASE" --fail-on high --max-tokens 2000000 \
            --intent="$TITLE: ${BODY:0:8000}" --format rdjson > "$RUNNER_TEMP/lense.json" || status=$?
          if [ "$status" -le 1 ]; then echo finished=true >> "$GITHUB_OUTPUT"; fi
          exit "$status"

      # Only after a review that finished, since reviewdog deletes the comments that it is not given again.
      - name: Post the findings
        if: ${{ !cancelled() && steps.review.outputs.finished }}
        env:
          REVIEWDOG_GITHUB_API_TOKEN: ${{ github.token }}
        run: >-
          reviewdog -f=rdjson -name=lense -reporter=github-pr-review -filter-mode=nofilter
          < "$RUNNER_TEMP/lense.json"
