name: plan-code-review
description: A person approves a plan, a coder and a reviewer take turns on it, and the approved commit is pushed.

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
  rounds:
    type: integer
    default: 3
    minimum: 1
    description: How many times the reviewer reads the work before a person does.

input:
  prompt: { type: string, description: What to do. }
  branch: { type: string?, description: The branch to work on and push to. }

context:
  plan: null
  # A person's requests for changes: to the plan until it is approved, and then to the code.
  notes: []
  problem: null

agents:
  planner:
    runner: "{{ params.runner }}"
    model: "{{ params.model }}"
    access: read
    instructions: You plan changes to a git checkout, which you can read and cannot change.
  coder:
    runner: "{{ params.runner }}"
    model: "{{ params.model }}"
    instructions: You are working in a git checkout. Commit your work as you go, and do not push.
  reviewer:
    runner: "{{ params.runner }}"
    model: "{{ params.model }}"
    access: read
    instructions: You review another agent's work in a git checkout, which you can read and cannot change.

events:
  propose:
    description: Hand your plan to a person. This ends your turn.
    data: { plan: string }
  approve:
    description: Accept the plan, or push the commit under review.
  request_changes:
    description: Send the plan or the code back.
    data: { notes: string }

rules:
  - { enter: building, only_after: approve, at: plan, since: { agent: planner } }
  - { enter: pushing, only_after: approve, at: review, since: { agent: coder } }
  - loops: bounded

workspace:
  repos: "{{ params.repos }}"
  branch: "{{ input.branch }}"

initial: planning
on:
  workspace.lost: .lost

states:
  planning:
    agent:
      name: planner
      continue: true
      prompt: |-
        {% if agent.fresh -%}
        Read the code, then propose a plan for this task:

        {{ input.prompt }}
        {%- for note in context.notes %}

        A person asked of an earlier plan: {{ note }}
        {%- endfor %}
        {%- else -%}
        A person asks for changes to the plan:

        {{ context.notes | last }}
        {%- endif %}
    on:
      propose:
        target: plan
        actions: [assign: { plan: "{{ event.plan }}", problem: null }]
      agent.fault:
        target: plan
        actions: [assign: { problem: "{{ event.reason }}" }]

  plan:
    gate:
      show: { plan: "{{ context.plan }}", reason: "{{ context.problem }}" }
    on:
      approve:
        guard: context.plan is not none
        target: building
        actions: [assign: { notes: [] }]
      request_changes:
        target: planning
        actions: [assign: { notes: "{{ context.notes + [event.notes] }}" }]

  building:
    while: loop.iteration == 0 or (loop.iteration < params.rounds and not steps.critique.output.approved)
    max: "{{ params.rounds }}"
    steps:
      - name: code
        agent:
          name: coder
          continue: true
          prompt: |-
            {% if agent.fresh -%}
            {{ input.prompt }}

            Follow this plan, which a person has approved:

            {{ context.plan }}
            {%- for note in context.notes %}

            A person asked for this change to the work in the checkout: {{ note }}
            {%- endfor %}
            {%- elif loop.iteration == 0 -%}
            A person asks for changes:

            {{ context.notes | last }}
            {%- endif %}
            {%- if loop.iteration > 0 %}
            The reviewer asks for changes:

            {{ steps.critique.output.notes }}
            {%- endif %}
        returns:
          summary: { type: string, description: What you changed and why. }
      - name: save
        commit: "{{ (steps.code.output.summary | trim)[:4000] or 'Save unfinished work' }}"
      - name: test
        if: params.test is not none
        command: "{{ ['sh', '-c', params.test] if params.test is string else params.test }}"
        optional: true
      - name: critique
        agent:
          name: reviewer
          prompt: |-
            Review the commits since {{ workspace.base }}. They are meant to do this:

            {{ input.prompt }}

            The plan:

            {{ context.plan }}
            {%- for note in context.notes %}

            A person also asked: {{ note }}
            {%- endfor %}
            {%- if steps.test.output %}

            The tests {{ 'passed' if steps.test.output.exit_code == 0 else 'did not pass' }}:

            {{ steps.test.output.tail or '' }}
            {%- endif %}
        returns:
          approved: { type: boolean, description: Whether the work is ready for a person to read. }
          notes: { type: string, description: "What must change, or why nothing need." }
    on_done:
      target: review
      actions:
        - assign:
            problem: "{{ none if steps.critique.output.approved else 'The reviewer still objects: ' ~ steps.critique.output.notes }}"
    on_error:
      target: review
      actions: [assign: { problem: "{{ event.reason }}" }]

  review:
    gate:
      show:
        summary: "{{ steps.code.output.summary | default(none) }}"
        reason: "{{ context.problem }}"
    on:
      approve: pushing
      request_changes:
        target: building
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
