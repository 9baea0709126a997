"""Work on stored runs without taking a step. Start at `reading`.

`changes` says what each visit did, `forking` copies a run from an earlier visit, and `compatibility` rehearses a
resume.
"""
