"""The state of one call of a flow. Start at `activation`, which holds its locals and its open `blocks`.

`ask`, `arguments` and `resources` are what a user writes. `addresses` and `closures` find an object again after a
resume, and `descriptions` is how a checkpoint refers to one. `executor.statements` runs a flow, and `checkpoints`
stores it.
"""
