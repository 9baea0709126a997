"""What holds a loop that has no proof: a count, a clock, a budget, or a supply of work that runs out.

These are guesses, like `roles`. `slices` follows a test back through variables and helpers, `measures` and `supplies`
tell which tests are limiters, and `exits` finds those that a loop's exits depend on. `rounds` searches for a way
round that none of them holds. `runaway` puts these together.
"""

from dataflow.analysis.limiters.limiter import Limiter
from dataflow.analysis.limiters.rounds import TooManyPaths
from dataflow.analysis.limiters.runaway import Runaway

__all__ = ["Limiter", "Runaway", "TooManyPaths"]
