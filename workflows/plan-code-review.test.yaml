params: { repos: /app, runner: opencode, model: any/model, test: make test, rounds: 2 }
scenarios:
  - name: the reviewer objects for every round, and a person decides
    input: { prompt: Add a cache. }
    script:
      - { pick: propose, data: { plan: Use a map. } }
      - { answer: request_changes, data: { notes: Bound it. } }
      - { pick: propose, data: { plan: Use a bounded map. } }
      - answer: approve
        expect: { running: { building.code: { prompt: { contains: Use a bounded map. } } } }
      - { pick: finish, data: { summary: Added. } }
      - { done: building.save, commit: first }
      - done: building.test
        output: { exit_code: 1 }
        expect: { running: { building.critique: { access: read, prompt: { contains: did not pass } } } }
      - { pick: finish, data: { approved: false, notes: It leaks. } }
      - { pick: finish, data: { summary: Mended. } }
      - { done: building.save, commit: second }
      - done: building.test
      - pick: finish
        data: { approved: false, notes: It still leaks. }
        expect: { gates: [show: { reason: "The reviewer still objects: It still leaks." }] }
      - answer: approve
      - { done: pushing, output: { outcome: rejected }, expect: { states: [review] } }
      - answer: approve
      - { error: pushing, expect: { states: [review] } }
      - answer: approve
      - { done: pushing, expect: { output: { outcome: approved } } }

  - name: agents that give out are reported to a person
    input: { prompt: Add a cache. }
    script:
      - fault: planning
      - { answer: approve, refused: does not take `approve` now }
      - { answer: request_changes, data: { notes: Try again. } }
      - { pick: propose, data: { plan: Use a map. } }
      - answer: approve
      - { fault: building.code, expect: { states: [review] } }
      - { answer: request_changes, data: { notes: Go on. }, expect: { states: [building.code] } }
      - { lose: the volume is gone, expect: { output: { outcome: lost } } }
