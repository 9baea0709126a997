"""One pipeline over many inputs.

`ordering` feeds a pool and puts its results in order. A pool is `threads` or a Dask `cluster`. In either, a
`runner` sees each input through, on operators that `isolation` has copied for it.
"""
