"""Commit a run to a store, and load it again. Start at `journal`, which writes and reads `entries`.

`saving` and `loading` deal with those of a flow's locals that have no stored form: `composites`, `exceptions`,
`contexts` and `external_objects`. `unstorable` explains what is left.
"""
