params: { runner: opencode, model: any/model, concurrency: 1 }
scenarios:
  - name: each issue is worked on once, and one that fails stops no other
    input: { repo: acme/app }
    script:
      - error: from
      - { advance: 29s, expect: { states: [from] } }
      - { done: from, refused: unknown running state }
      - advance: 1s
      - done: from
        output: &two
          items:
            - { repo: acme/app, number: 1, title: Crash, body: null, clone_url: "https://github.com/acme/app.git" }
            - { repo: acme/app, number: 2, title: Leak, body: It grows., clone_url: "https://github.com/acme/app.git" }
        expect: { states: [0.issue] }
      - { done: 0.issue, output: { status: failed } }
      - done: from
        output: *two
        expect: { running: { 1.issue: { subject: { number: 2 }, input: { prompt: "Leak\n\nIt grows." } } } }
      - done: 1.issue
      - done: from
        output: *two
        expect: { status: done, output: { outcome: drained, done: 1, failed: 1 } }
