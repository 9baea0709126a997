"""The loops that agent frameworks and retry libraries run for their callers.

`table` says what is known of each library, in the terms of `schema`, and `manual` prints it. `sites` finds the calls
that a row is about, and `loops` gives the cap of each as `cap_reader` reads its row: `value_tracing` and `contents`
say what its settings may be, and `versions` which release it is.

A value that cannot be followed gives `unknown`: neither a proof nor a warning.
"""
