"""What holds a loop that has no proof: a count, a clock, a budget, or a work list that runs out.

These are guesses, like `roles`. `slices` follows a test back through variables and helpers, `counters` and `work_lists`
tell which tests are limiters, and `exits` finds those that a loop's exits depend on. `path_search` searches for a way
round that none of them holds. `runaway` puts these together.
"""

from dataflow.analysis.limiters.limiter import Limiter
from dataflow.analysis.limiters.path_search import TooManyPaths
from dataflow.analysis.limiters.runaway import Runaway

__all__ = ["Limiter", "Runaway", "TooManyPaths"]
