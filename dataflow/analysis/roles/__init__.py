"""What a loop is for: calling a model, retrying, polling, waiting for a person, serving.

These are guesses. They pick findings and what is listed, and never touch a verdict. Each question is put first to
`call_graph`, which reads outlines alone, so that little code is parsed and lowered for it.
"""

from dataflow.analysis.roles.listing import Roles, may_hold_loops
from dataflow.analysis.roles.recursion import Recursion

__all__ = ["Recursion", "Roles", "may_hold_loops"]
