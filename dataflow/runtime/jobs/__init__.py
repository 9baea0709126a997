"""One call of `run`, `resume` or `p(x)`. Start at `lifecycle`, which takes a `job` to its `Run`.

`resuming` is the first half of a resume. `async_jobs` and `streams` wrap the lifecycle, and `direct_calls` need none.
"""
