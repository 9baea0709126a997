"""The kinds of store. Start at `sqlite` or `postgres`. Both commit concurrent runs together, by `group_commit`."""
