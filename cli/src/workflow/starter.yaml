name: hello
description: An agent works on a prompt, a person reviews it, and the approved commit is pushed.

params:
  repos: { type: string, description: The repository to work in. }
  runner: { type: [string, object], description: "The agent to run, such as opencode." }
  model: { type: string, description: "Its model, as PROVIDER/MODEL." }

input:
  prompt: { type: string, description: What to do. }

context:
  notes: null

agents:
  coder: { runner: "{{ params.runner }}", model: "{{ params.model }}" }

events:
  finish: { description: Hand your work over for review. }
  approve: { description: Push the commit under review. }
  request_changes: { description: Send the work back., data: { notes: string } }

limits: { dollars: 5 }

rules:
  - { enter: pushing, only_after: approve, at: review, since: { agent: coder } }
  - loops: bounded

workspace:
  repos: "{{ params.repos }}"

on:
  agent.fault: .failed
  workspace.lost: .failed

states:
  working:
    agent:
      name: coder
      prompt: "{{ input.prompt }} {{ context.notes or '' }}"
    on: { finish: saving }
  saving:
    commit: "{{ input.prompt[:72] }}"
    on_done: review
  review:
    gate: {}
    on:
      approve: pushing
      request_changes:
        target: working
        actions: [assign: { notes: "{{ event.notes }}" }]
  pushing:
    push: { commit: "{{ event.commit }}" }
    on_done:
      - { guard: "event.output.outcome == 'pushed'", target: pushed }
      - review
  pushed:
    type: final
    output: { branch: "{{ workspace.branch }}" }
  failed:
    type: final
    fail: "{{ event.reason }}"
