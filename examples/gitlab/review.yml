# Reviews a merge request, and shows the findings in its Code Quality report.
# Add it to .gitlab-ci.yml, fill in WHEEL below, and set GEMINI_API_KEY as a masked CI/CD variable.
lense:
  image: python:3
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    # The URL of yori-code's wheel for Linux on x86-64.
    WHEEL: https://example.org/yori_code.whl
    GIT_DEPTH: "0"
    # Outside the checkout, since yori-code trusts no cache that a commit could bring.
    XDG_STATE_HOME: /tmp/review-state
  # GitLab caches only files in the checkout, so what earlier pushes paid for travels as an archive.
  cache:
    key: yori-code-$CI_MERGE_REQUEST_IID
    paths: [.review-cache.tar]
    when: always
  before_script:
    - pip install "$WHEEL"
  script:
    - mkdir -p "$XDG_STATE_HOME"
    - |
      if [ -f .review-cache.tar ] && [ -z "$(git ls-files .review-cache.tar)" ]; then
        tar -xf .review-cache.tar -C "$XDG_STATE_HOME"
      fi
    - >-
      yori-code lense --diff "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --trust "$CI_MERGE_REQUEST_DIFF_BASE_SHA"
      --fail-on high --intent="$CI_MERGE_REQUEST_TITLE. $CI_MERGE_REQUEST_DESCRIPTION"
      --exclude /.review-cache.tar --exclude /code-quality.json --format gitlab > code-quality.json
  after_script:
    - cd "$XDG_STATE_HOME" && tar -cf "$CI_PROJECT_DIR/.review-cache.tar" yori-code/workspaces/*/reviews
  artifacts:
    when: always
    reports:
      codequality: code-quality.json
