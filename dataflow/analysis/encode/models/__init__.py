"""What the standard library's functions and the methods of builtin types give, where a loop may count on it."""

from dataflow.analysis.encode.models import containers, objects, scalars, streams
from dataflow.analysis.encode.models.table import FUNCTIONS, METHODS, Call

__all__ = ["FUNCTIONS", "METHODS", "Call", "containers", "objects", "scalars", "streams"]
