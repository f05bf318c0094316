name: backlog
description: Runs issue-to-pr on every open issue with a label, a few at a time.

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
  label: { type: string, default: sprag, description: The label of the issues to work on. }
  concurrency: { type: integer, default: 3, minimum: 1, description: How many are worked on at a time. }

input:
  repo: { type: string, description: "The repository, as owner/name." }

rules:
  - loops: bounded

pool:
  from:
    github:
      repo: "{{ input.repo }}"
      search: 'is:issue is:open label:"{{ params.label }}"'
    retry: { attempts: 5, back_off: 30s }
  key: loop.item.number
  concurrency: "{{ params.concurrency }}"
steps:
  - name: issue
    run:
      workflow: issue-to-pr
      with:
        runner: "{{ params.runner }}"
        model: "{{ params.model }}"
        test: "{{ params.test }}"
      subject: { repo: "{{ loop.item.repo }}", number: "{{ loop.item.number }}" }
      input:
        repo: "{{ loop.item.clone_url }}"
        title: "{{ loop.item.title }}"
        prompt: "{{ loop.item.title }}\n\n{{ loop.item.body | default('', true) }}"
