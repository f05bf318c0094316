params: { runner: opencode, model: any/model, test: make test, fixes: 1 }
scenarios:
  - name: it is approved, goes green and is merged
    input: &issue { repo: "https://github.com/acme/app.git", prompt: Fix the crash. }
    subject: { repo: acme/app, number: 7 }
    script:
      - pick: run_tests
      - done: working.testing
      - pick: run_tests
      - error: working.testing
      - { pick: ask, data: { question: Which crash? } }
      - { answer: reply, data: { text: At startup. } }
      - &finish { pick: finish, data: { summary: Fixed. } }
      - { done: saving, commit: first }
      - done: syncing
      - done: pushing
        expect: { running: { opening: { repo: acme/app, action: { pull_request: { closes: 7 } } } } }
      - done: opening
      - { github: review.changes_requested, data: { text: Add a test. } }
      - *finish
      - { done: saving, commit: second }
      - done: syncing
      - done: pushing
      - { done: opening, output: { outcome: updated } }
      - github: review.approved
      - { done: checking, output: { outcome: pending }, expect: { states: [review] } }
      - github: checks.passed
      - done: checking
      - { done: merging, expect: { output: { outcome: merged } } }

  - name: failed checks go to the agent until its tries are used up
    input: *issue
    script:
      - *finish
      - { done: saving, commit: first }
      - done: syncing
      - done: pushing
      - done: opening
      - github: checks.failed
        data: { text: lint is red }
        expect: { running: { working: { prompt: { contains: lint is red } } } }
      - *finish
      - { done: saving, commit: second }
      - done: syncing
      - done: pushing
      - done: opening
      - answer: approve
      - done: checking
        output: { outcome: failed, report: still red }
        expect: { gates: [show: { reason: { contains: still red } }] }
      - { github: closed, expect: { output: { outcome: closed } } }

  - name: another's push undoes an approval
    input: *issue
    script:
      - *finish
      - { done: saving, commit: first }
      - done: syncing
      - done: pushing
      - done: opening
      - answer: approve
      - done: checking
      - { done: merging, output: { outcome: moved }, expect: { context: { approved: null } } }
      - { done: syncing, output: { outcome: merged }, commit: theirs }
      - done: pushing
      - done: opening
      - { github: checks.passed, expect: { states: [review] } }
      - github: pushed
      - { done: syncing, output: { outcome: conflict }, expect: { states: [working.editing] } }
      - fault: working
      - { github: merged, expect: { output: { outcome: merged } } }

  - name: a push or a pull request that fails waits for a person
    input: *issue
    script:
      - *finish
      - { done: saving, commit: first }
      - done: syncing
      - { done: pushing, output: { outcome: rejected } }
      - done: syncing
      - { done: pushing, output: { outcome: rejected }, expect: { states: [review] } }
      - { answer: approve, refused: does not take `approve` now }
      - answer: publish
      - { error: saving, reason: no room, expect: { gates: [show: { reason: no room }] } }
      - answer: publish
      - done: saving
      - done: syncing
      - done: pushing
      - { done: opening, output: { outcome: unchanged } }
      - answer: publish
      - done: saving
      - done: syncing
      - done: pushing
      - { done: opening, output: { outcome: blocked } }
      - answer: publish
      - done: saving
      - done: syncing
      - done: pushing
      - { done: opening, output: { outcome: closed }, expect: { output: { outcome: closed } } }

  - name: GitHub will not merge it
    input: *issue
    script:
      - *finish
      - { done: saving, commit: first }
      - done: syncing
      - done: pushing
      - done: opening
      - answer: approve
      - done: checking
      - { done: merging, output: { outcome: blocked }, expect: { states: [review] } }
      - answer: approve
      - done: checking
      - { done: merging, output: { outcome: conflict }, expect: { states: [working.editing] } }
      - *finish
      - { done: saving, commit: second }
      - done: syncing
      - done: pushing
      - done: opening
      - answer: approve
      - done: checking
      - { done: merging, output: { outcome: closed }, expect: { output: { outcome: closed } } }

  - name: the workspace is lost
    input: *issue
    script:
      - { lose: the volume is gone, expect: { status: failed } }
