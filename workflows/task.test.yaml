params: { repos: /app, runner: opencode, model: any/model, test: make test }
scenarios:
  - name: the agent tests, asks and finishes, and only a person approves
    input: { prompt: Fix the bug., branch: fix }
    script:
      - { pick: run_tests, expect: { receipt: { outstanding: true } } }
      - { pick: finish, data: { summary: Early. }, refused: has not been answered }
      - { done: working.testing, output: { exit_code: 1 } }
      - { pick: ask, data: { question: Which bug? } }
      - answer: reply
        data: { text: The crash. }
        expect: { receipt: { answer: { data: { text: The crash. } } } }
      - { pick: approve, refused: not allowed now }
      - { pick: finish, data: { summary: Fixed. } }
      - { done: saving, commit: "1111111111111111111111111111111111111111" }
      - answer: request_changes
        data: { notes: Add a test. }
        expect: { running: { working: { prompt: "The reviewer asks for changes:\n\nAdd a test." } } }
      - { pick: finish, data: { summary: Tested. } }
      - { done: saving, commit: "2222222222222222222222222222222222222222" }
      - answer: approve
        expect: { running: { pushing: "2222222222222222222222222222222222222222" } }
      - { done: pushing, expect: { status: done, output: { outcome: approved, branch: fix } } }

  - name: whatever goes wrong comes back to the review
    input: { prompt: Fix the bug. }
    script:
      - pick: run_tests
      - error: working.testing
        expect: { receipt: { answer: { value: The tests could not be started. } } }
      - fault: working
      - done: saving
        output: { exit_code: 1, tail: disk full }
        expect: { gates: [show: { reason: { contains: disk full } }] }
      - { answer: request_changes, data: { notes: Again. } }
      - { pick: finish, data: { summary: Fixed. }, commit: fix }
      - { error: saving, expect: { states: [review] } }
      - answer: approve
      - done: pushing
        output: { outcome: rejected, reason: protected }
        expect: { gates: [show: { reason: "The push was rejected: protected" }] }
      - answer: approve
      - { error: pushing, expect: { states: [review] } }

  - name: the workspace is lost
    input: { prompt: Fix the bug. }
    script:
      - { lose: the volume is gone, expect: { output: { outcome: lost } } }
