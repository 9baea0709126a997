"""Traverse a graph. Start at `traversal`; `jobs` leads there from `p(x)`, `run` and `resume`."""

from dataflow.runtime.budget import Budget
from dataflow.runtime.current import Context, context
from dataflow.runtime.events import Event
from dataflow.runtime.jobs import call
from dataflow.runtime.observers import Observer
from dataflow.runtime.results import LoopResult, Run, Visit
from dataflow.runtime.tracing import Tracing

__all__ = ["Budget", "Context", "Event", "LoopResult", "Observer", "Run", "Tracing", "Visit", "call", "context"]
