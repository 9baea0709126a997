"""Models of the builtins and of the standard library, as far as loops depend on them."""

from dataflow.analysis.symbolic.models import collections, numbers, reflection
from dataflow.analysis.symbolic.models.table import MODELS, Call

__all__ = ["MODELS", "Call", "collections", "numbers", "reflection"]
