params: { repos: /app, runner: opencode, model: any/model }
scenarios:
  - name: the work is sent back once, then approved
    input: { prompt: Add a greeting. }
    script:
      - pick: finish
      - { done: saving, commit: first }
      - answer: request_changes
        data: { notes: Say it louder. }
        expect: { running: { working: { prompt: { contains: louder } } } }
      - pick: finish
      - { done: saving, commit: second }
      - answer: approve
      - done: pushing
        expect: { status: done }
