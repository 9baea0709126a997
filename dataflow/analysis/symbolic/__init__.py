"""Execute a LangGraph graph on symbolic values, which turns each of its loops into a transition system.

This package serves LangGraph graphs alone, and is entered through `supersteps.checking`. It runs plain Python
only as the bodies of nodes and routers, and of what they call.

Paths are merged where they meet, so one walk covers them all. A loop is walked once, from a head at
which everything that it changes is a variable. What is not understood becomes a *widened* value,
which may be anything; nothing is skipped.

A walk begins coarse: no attribute or item is tracked and no call is opened. Each value that suffers
from this carries the *causes*, and the prover walks again with those that a failed proof touched.
"""
