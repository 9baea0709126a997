"""Move a run to code that has changed. Start at `upgrader`, which follows `options` and a `matching` of nodes."""
