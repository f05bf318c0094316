name: issue-to-pr
description: An agent turns an issue into a pull request, which is merged once it is approved and green.

params:
  runner:
    type: [string, object]
    description: The agent to run, such as opencode.
  model:
    type: string
    description: Its model, as PROVIDER/MODEL.
  test:
    type: [string, list]
    optional: true
    description: The command that runs the tests, as a line of shell or a list of arguments.
  label: { type: string, default: sprag, description: The label that starts a run. }
  fixes:
    type: integer
    default: 3
    minimum: 0
    description: How many failures are dealt with, in one round of review, before a person is asked.

input:
  repo: { type: string, description: The repository's clone URL. }
  prompt: { type: string, description: What to do. }
  title: { type: string?, description: The pull request's title; else the prompt's first line. }

triggers:
  - github: issues.labeled
    if: event.label.name == params.label and event.issue.state != 'closed'
    input:
      repo: "{{ event.repository.clone_url }}"
      title: "{{ event.issue.title }}"
      prompt: "{{ event.issue.title }}\n\n{{ event.issue.body | default('', true) }}"
  - command: fix
    if: event.issue.pull_request is not defined
    input:
      repo: "{{ event.repository.clone_url }}"
      title: "{{ event.issue.title }}"
      prompt: |-
        {{ event.issue.title }}

        {{ event.issue.body | default('', true) }}
        {%- if event.text %}

        {{ event.text }}
        {%- endif %}

context:
  # As owner/name. A run that is started by hand has no subject to tell it.
  repository: >-
    {{ run.subject.repo if run.subject else
    ((input.repo ~ '/') | replace('.git/', '/') | replace(':', '/') | split('/') | select | list)[-2:] | join('/') }}
  # Every request for changes so far, so that a fresh conversation hears them all.
  notes: []
  # Why the agent is prompted again.
  feedback: null
  # Failures dealt with since the last request for changes, outside push or `publish`.
  fixes: 0
  summary: null
  problem: null
  url: null
  # The commit that the pull request shows, and the one that was approved.
  published: null
  approved: null

agents:
  coder:
    runner: "{{ params.runner }}"
    model: "{{ params.model }}"
    instructions: >-
      You are working alone in a git checkout. Commit your work as you go, and do not push:
      when you finish, it goes into a pull request for people to review.

events:
  ask:
    description: Ask a person a question that you cannot settle yourself, and wait for the reply.
    data: { question: string }
  run_tests:
    description: Run the project's tests and read the result.
  finish:
    description: Hand your work over for review. This ends your turn.
    data:
      summary: { type: string, description: "What the whole pull request changes, and why." }
  reply:
    description: Answer the agent's question.
    data: { text: string }
  approve:
    description: Merge the commit under review, once its checks pass.
  request_changes:
    description: Send the work back to the agent.
    data: { notes: string }
  publish:
    description: Try again to push the work and open its pull request.
  checks_passed: { from: github }
  checks_failed: { from: github, data: { report: string } }
  pushed: { from: github }
  merged: { from: github }
  closed: { from: github }

rules:
  - { enter: merging, only_after: approve, at: review, since: [{ agent: coder }, syncing] }
  - loops: bounded

workspace:
  repos: "{{ input.repo }}"

initial: working
on:
  workspace.lost: .lost
  merged: .merged
  closed: .closed
on_error:
  target: .review
  actions: [assign: { problem: "{{ event.reason }}" }]

states:
  working:
    entry: [assign: { approved: null, problem: null }]
    agent:
      name: coder
      continue: true
      prompt: |-
        {% if agent.fresh -%}
        {{ input.prompt }}
        {%- if context.feedback %}

        Work on this has begun, and is in the checkout.
        {%- for note in context.notes if note not in context.feedback %}

        A reviewer asked earlier: {{ note }}
        {%- endfor %}

        {% endif %}
        {%- endif %}
        {{- context.feedback or '' }}
    initial: editing
    states:
      editing:
        on:
          ask: asking
          run_tests: { guard: params.test is not none, target: testing }
      asking:
        gate:
          show: { question: "{{ event.question }}" }
          github: { merged: merged, closed: closed }
        on: { reply: editing }
      testing:
        command: "{{ ['sh', '-c', params.test] if params.test is string else params.test }}"
        on_done: editing
        on_error:
          target: editing
          actions: [answer: The tests could not be started.]
    on:
      finish:
        target: saving
        actions: [assign: { summary: "{{ event.summary }}" }]
      agent.fault:
        target: review
        actions: [assign: { problem: "{{ event.reason }}" }]

  saving:
    commit: "{{ ((context.summary or '') | trim)[:4000] or 'Save unfinished work' }}"
    on_done: syncing

  syncing:
    entry: [assign: { approved: null }]
    sync: {}
    on_done:
      - { guard: "event.output.outcome != 'conflict'", target: pushing }
      - target: fixing
        actions:
          - assign:
              feedback: |-
                Others have pushed to {{ workspace.branch }}, and their commits conflict with yours. Merge them and resolve the conflicts.

                {{ event.output.reason | default('', true) }}

  pushing:
    push: { commit: "{{ workspace.head }}" }
    on_done:
      - { guard: "event.output.outcome == 'pushed'", target: opening }
      # Most often someone pushed first, which another sync mends.
      - guard: context.fixes < params.fixes
        target: syncing
        actions: [assign: { fixes: "{{ context.fixes + 1 }}" }]
      - target: review
        actions: [assign: { problem: "The push was rejected: {{ event.output.reason | default('', true) }}" }]

  opening:
    github:
      repo: "{{ context.repository }}"
      pull_request:
        title: "{{ (((input.title or input.prompt) | trim | split('\n') | first) or 'Changes')[:200] }}"
        body: "{{ context.summary }}"
        head: "{{ workspace.branch }}"
        closes: "{{ run.subject.number if run.subject else none }}"
    on_done:
      - guard: "event.output.outcome in ['opened', 'updated']"
        target: review
        actions:
          - assign: { url: "{{ event.output.url }}", published: "{{ workspace.head }}", problem: null }
      - { guard: "event.output.outcome == 'closed'", target: closed }
      - guard: "event.output.outcome == 'unchanged'"
        target: review
        actions: [assign: { problem: "The agent changed nothing, so there is no pull request." }]
      - target: review
        actions:
          - assign:
              problem: "The pull request could not be opened: {{ event.output.reason | default(event.output.outcome, true) }}"

  review:
    gate:
      show:
        summary: "{{ context.summary }}"
        reason: "{{ context.problem }}"
        pull_request: "{{ context.url }}"
      github:
        review.approved: approve
        review.changes_requested: { event: request_changes, data: { notes: "{{ event.text or '' }}" } }
        checks.passed: checks_passed
        checks.failed: { event: checks_failed, data: { report: "{{ event.text or '' }}" } }
        pushed: pushed
        merged: merged
        closed: closed
    on:
      approve:
        guard: context.published is not none and context.published == workspace.head
        target: checking
        actions: [assign: { approved: "{{ event.commit }}", problem: null }]
      checks_passed:
        guard: context.approved is not none and context.approved == workspace.head
        target: checking
      checks_failed:
        target: fixing
        actions: [assign: { feedback: "The pull request's checks failed:\n\n{{ event.report }}" }]
      request_changes:
        target: working
        actions:
          - assign:
              notes: "{{ context.notes + [event.notes] }}"
              feedback: "A reviewer asks for changes:\n\n{{ event.notes }}"
              fixes: 0
      pushed: { target: syncing, actions: [assign: { fixes: 0 }] }
      publish:
        guard: context.published != workspace.head or workspace.dirty
        target: saving
        actions: [assign: { fixes: 0 }]

  # Sends `feedback` to the agent, unless it has had its share of tries.
  fixing:
    always:
      - guard: context.fixes < params.fixes
        target: working
        actions: [assign: { fixes: "{{ context.fixes + 1 }}" }]
      - target: review
        actions: [assign: { problem: "{{ context.feedback }}" }]

  # Asks rather than remembers, so approval and green checks can come in either order.
  checking:
    github: { repo: "{{ context.repository }}", checks: { commit: "{{ context.approved }}" } }
    on_done:
      - { guard: "event.output.outcome in ['passed', 'none']", target: merging }
      - guard: "event.output.outcome == 'failed'"
        target: fixing
        actions:
          - assign:
              feedback: "The pull request's checks failed:\n\n{{ event.output.report | default('', true) }}"
      - target: review
        actions: [assign: { problem: "It is approved, and is merged when its checks pass." }]

  merging:
    github: { repo: "{{ context.repository }}", merge: { commit: "{{ context.approved }}" } }
    on_done:
      - { guard: "event.output.outcome == 'merged'", target: merged }
      - { guard: "event.output.outcome == 'closed'", target: closed }
      - { guard: "event.output.outcome == 'moved'", target: syncing }
      - guard: "event.output.outcome == 'conflict'"
        target: fixing
        actions:
          - assign:
              feedback: >-
                The pull request conflicts with the branch that it goes into. Fetch that branch,
                merge it and resolve the conflicts.
      - target: review
        actions:
          - assign:
              problem: "GitHub would not merge it; approve again once that is mended: {{ event.output.reason | default(event.output.outcome, true) }}"

  merged:
    type: final
    output: { outcome: merged, pull_request: "{{ context.url }}" }
  closed:
    type: final
    output: { outcome: closed, pull_request: "{{ context.url }}" }
  lost:
    type: final
    fail: "The workspace was lost: {{ event.reason }}"
