name: task
description: An agent works on a prompt, a person reviews the result, and the approved commit is pushed.

params:
  repos:
    type: [string, list, object]
    description: The repository to work in, then any to read. A URL or path, a list, or a map by name.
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

input:
  prompt: { type: string, description: What to do. }
  branch: { type: string?, description: The branch to work on and push to. }
  model: { type: string?, description: Another model for this run. }
  thinking: { type: string?, description: "How hard the model should think, such as low or high." }

context:
  # Every request for changes so far, so that a fresh conversation hears them all.
  notes: []
  summary: null
  problem: null

agents:
  coder:
    runner: "{{ params.runner }}"
    model: "{{ params.model }}"
    instructions: >-
      You are working alone in a git checkout. Commit your work as you go, and do not push:
      a person reviews it when you finish.
      {%- if workspace.repos | length > 1 %} These other repositories are there to read:
      {{ (workspace.repos | items | list)[1:] | map("last") | join(", ") }}.{% endif %}

events:
  ask:
    description: Ask a person a question that you cannot settle yourself, and wait for the reply.
    data: { question: string }
  run_tests:
    description: Run the project's tests and read the result.
  finish:
    description: Hand your work over for review. This ends your turn.
    data:
      summary: { type: string, description: What you changed and why. }
  reply:
    description: Answer the agent's question.
    data: { text: string }
  approve:
    description: Push the commit under review.
  request_changes:
    description: Send the work back to the agent.
    data: { notes: string }

rules:
  - { enter: pushing, only_after: approve, at: review, since: { agent: coder } }
  - loops: bounded

workspace:
  repos: "{{ params.repos }}"
  branch: "{{ input.branch }}"

initial: working
on:
  workspace.lost: .lost

states:
  working:
    agent:
      name: coder
      continue: true
      model: "{{ input.model }}"
      thinking: "{{ input.thinking }}"
      prompt: |-
        {% if agent.fresh -%}
        {{ input.prompt }}
        {%- if context.notes %}

        Work on this has begun, and is in the checkout. The reviewer has asked for these changes, newest last:
        {% for note in context.notes %}
        - {{ note }}
        {%- endfor %}
        {%- endif %}
        {%- else -%}
        The reviewer asks for changes:

        {{ context.notes | last }}
        {%- endif %}
    initial: editing
    states:
      editing:
        on:
          ask: asking
          run_tests: { guard: params.test is not none, target: testing }
      asking:
        gate: { show: { question: "{{ event.question }}" } }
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
        actions: [assign: { summary: "{{ event.summary }}", problem: null }]
      agent.fault:
        target: saving
        actions: [assign: { summary: null, problem: "{{ event.reason }}" }]

  # Commits what the agent left uncommitted, so that the review shows all of its work.
  saving:
    command:
      shell: |
        git add --all || exit
        git diff --cached --quiet || printf '%s\n' "$MESSAGE" | git commit --quiet --no-verify --file -
      env:
        MESSAGE: "{{ ((context.summary or '') | trim)[:4000] or 'Save unfinished work' }}"
    on_done:
      - { guard: event.output.exit_code == 0, target: review }
      - target: review
        actions: [assign: { problem: "Some changes could not be committed: {{ event.output.tail }}" }]
    on_error:
      target: review
      actions: [assign: { problem: "Some changes could not be committed: {{ event.reason }}" }]

  review:
    gate:
      show: { summary: "{{ context.summary }}", reason: "{{ context.problem }}" }
    on:
      approve: pushing
      request_changes:
        target: working
        actions: [assign: { notes: "{{ context.notes + [event.notes] }}" }]

  pushing:
    push: { commit: "{{ event.commit }}" }
    on_done:
      - { guard: "event.output.outcome == 'pushed'", target: approved }
      - target: review
        actions: [assign: { problem: "The push was rejected: {{ event.output.reason }}" }]
    on_error:
      target: review
      actions: [assign: { problem: "The push failed: {{ event.reason }}" }]

  approved:
    type: final
    output: { outcome: approved, branch: "{{ workspace.branch }}" }
  lost:
    type: final
    output: { outcome: lost }
