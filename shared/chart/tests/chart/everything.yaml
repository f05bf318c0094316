# Has one of each kind of map that a workflow file can have.
name: everything
input: { text: { type: string, minLength: 1, default: x } }
context: { n: 0 }
limits: { turns: 3 }
events: { go: { data: { text: string? } }, own: { from: chart }, red: { from: github } }
agents: { a: { runner: opencode } }
triggers: [{ cron: "0 3 * * *" }]
rules:
  - { enter: work, only_after: go, at: wait, since: { agent: a } }
  - never_together: [wait, work]
  - loops: bounded
workspace: { setup: { shell: make } }
on: { workspace.lost: .end, agent.fault: .end }
states:
  wait:
    gate: { github: { checks.failed: { event: red } } }
    on:
      go: { target: work, actions: [raise: { event: own }, assign: { n: "{{ context.n + 1 }}" }] }
      red: turn.last
  turn:
    agent: { name: a, prompt: "{{ input.text }}" }
    states: { first: { after: { 1h: "#end" } }, last: { type: history } }
  work:
    on_done: end
    steps:
      - { name: a, agent: { name: a, prompt: x }, returns: { ok: boolean } }
      - { name: b, ask: { question: Sure? } }
      - { name: c, command: { shell: make }, retry: { back_off: { first: 1s } } }
      - { name: d, push: { commit: "{{ workspace.head }}" } }
      - { name: e, commit: Save }
      - { name: f, worktree: other }
      - { name: g, sync: {} }
      - { name: h, interactive: [sh] }
      - { name: i, http: { url: "https://example.com/", headers: { authorization: { secret: s } } } }
      - { name: j, github: { comment: { body: x } } }
      - { name: k, github: { label: { add: x } } }
      - { name: l, github: { pull_request: { title: x } } }
      - { name: m, github: { checks: { commit: "{{ workspace.head }}" } } }
      - { name: n, github: { merge: { commit: "{{ workspace.head }}" } } }
      - { name: o, worker: { queue: q, timeouts: { pickup: 1m } } }
      - { name: p, use: { workflow: part.yaml } }
      - { name: q, run: other }
      - name: r
        pool: { from: { github: { search: { query: x } } } }
        steps:
          - { name: s, for_each: [1, 2], steps: [{ name: t, worker: q }] }
          - { name: u, parallel: [{ name: v, worker: q }, { name: w, worker: q }] }
          - { name: x, while: loop.iteration < 2, max: 3, steps: [{ name: y, worker: q }] }
  end: { id: end, type: final }
