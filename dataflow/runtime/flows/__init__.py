"""Run the statements of a flow, and store its locals.

- A call of a flow has an `activation`, which holds its locals and its open `blocks`. `statements` runs one statement on
  it. `asking` and `arguments` are what a user writes.
- A checkpoint holds the live locals. `saving` and `loading` deal with those that have no stored form: `resources`, and
  what can be found again by its `addresses`.
"""
