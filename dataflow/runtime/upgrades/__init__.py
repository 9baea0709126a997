"""Move a run to code that has changed. Start at `upgrader`, which follows a `matching` of old nodes to new."""
