capability: article-review
files:
  記事.md: "# 高速化\n\n処理は10秒から5秒になり、10倍速くなりました。\n"

script:
  turns:
    - text: '{"findings": []}'
  steps:
    accuracy:
      - calls:
          - tool: submit
            arguments:
              findings:
                - file: 記事.md
                  line: 3
                  quote: 10倍速くなりました
                  severity: high
                  title: 倍率が計算と合わない
                  detail: 10秒から5秒なら2倍です。

expect:
  prompt_contains: [技術記事の編集者, 観点は構成です]
  output:
    findings: [{ file: 記事.md, line: 3, steps: [accuracy] }]
