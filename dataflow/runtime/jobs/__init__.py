"""One call of `run`, `resume` or `p(x)`. Start at `lifecycle`; `async_jobs` and `streams` wrap it."""
