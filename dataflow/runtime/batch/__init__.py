"""One pipeline over many inputs.

`ordering` feeds a pool and puts its results in order. A pool is `threads` or a Dask `cluster`. In either, a
`runner` sees each input through, on operators that `isolation` has copied for it. On a cluster, `remote` is the
workers' side, and quick runs share a task as `chunks`.
"""
