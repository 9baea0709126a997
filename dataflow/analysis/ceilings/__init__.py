"""The most model calls that one call of a function can make, by a cost analysis in the manner of Infer's.

`call_graph` finds the instructions that may lead to a model. `summaries` gives each function the cost of its
`longest_path`, with each loop repeated as often as `loop_bounds` allows. A cost is a polynomial over `formulas` for the
values that the function is called with, and `values` works those out, so that a caller can put its arguments in.
`entry_points` picks the functions to report, and only there is a cost printed.

What has no rule here is endless, so a rule can only win a number.
"""
