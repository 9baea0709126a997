"""What a run in progress is made of. Start at `tokens`.

`tokens` cross a `program`, which is a graph linked for one run, and share a `run_state`. `serialization` turns them
into plain lists and back. A position holds only on the same `structure`, and `keys` give each visit a lasting name.
"""
