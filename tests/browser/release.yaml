name: release
description: Two people sign a release off, in either order.
input:
  title: string
  replicas: { type: integer, minimum: 1 }
  urgent: boolean
  zones: list?
  tier: { type: string, enum: [small, large], default: small }
context: { given: "{{ input }}" }
events: { sign: {}, refuse: {} }
states:
  checks:
    type: parallel
    on_done: released
    states:
      legal:
        states:
          reading:
            gate: { show: { title: "{{ input.title }}" } }
            on: { sign: signed, refuse: "#refused" }
          signed: { type: final }
      security:
        states:
          reading:
            gate: {}
            on: { sign: signed }
          signed: { type: final }
  released: { type: final }
  refused: { id: refused, type: final, fail: It was refused. }
