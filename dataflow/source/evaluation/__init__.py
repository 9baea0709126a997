"""A partial evaluator for the code that builds graphs.

It interprets syntax and runs nothing. What is constant is computed; everything else is an `Unknown`. Both
arms of a test that cannot be decided are followed, and each effect carries the condition for it to happen.
Start at `interpreter`, which joins the modules for each kind of syntax; `evaluator` is what they ask of one another.
"""
