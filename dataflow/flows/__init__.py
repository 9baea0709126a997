"""The front end for plain functions. Start at `decorator`; the rest is in the order of its use.

`definitions` finds a function's syntax, and `unsupported` says what a flow cannot keep. `lowering` makes a node of each
statement, whose calls `basic_blocks` lays out so that it can stop at any of them. `liveness` finds the locals that
a checkpoint needs, and `codegen` has Python compile the blocks. `scopes` says what belongs to the function itself.
"""
