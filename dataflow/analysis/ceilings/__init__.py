"""The most model calls that one call of a function can make, by a cost analysis in the manner of Infer's.

`reach` finds the instructions that may lead to a model. `summaries` gives each function a cost: the dearest of its
`paths`, with each loop repeated as often as `passes` allows. A cost is a polynomial over `formulas` for the values that
the function is called with, and `values` works those out, so that a caller can put its arguments in. `listing` picks
the functions to report, and only there is a cost printed.

What has no rule here is endless, so a rule can only win a number.
"""
