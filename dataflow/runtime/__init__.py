"""Run a graph. Start at `executor.traversal`; `jobs` leads there from `p(x)`, `run` and `resume`.

Each part imports only those in later rows.

- `batch` runs many inputs, and `history` reads and forks stored runs.
- `jobs` takes one call from its arguments to its `Run`.
- `checkpoints` commits a run to a store, and `metering` holds model clients to the budget.
- `executor` moves tokens, in sight of the `observers`.
- `events` and `results` are what a caller gets back. `timeline` finds the value after each stored visit.
- `resume` puts an unfinished run back on its graph, after `upgrades` if that has changed.
- `engines` are all that differs between a sync run and an async one.
- `state` is the tokens and the linked graph. A token holds the locals of `flows` and the histories of `stalls`.
- `budget`, `names`, `signals` and `state_protocol` depend on none of these.
"""

from dataflow.runtime.budget import Budget
from dataflow.runtime.events import Event
from dataflow.runtime.executor.context import Context, context, resource
from dataflow.runtime.executor.watch import watch
from dataflow.runtime.flows.arguments import Args
from dataflow.runtime.flows.ask import ask
from dataflow.runtime.jobs.direct_calls import call
from dataflow.runtime.metering.clients import metered
from dataflow.runtime.observers.base import Observer
from dataflow.runtime.observers.tracing import Tracing
from dataflow.runtime.results import LoopResult, Run, Visit
from dataflow.runtime.upgrades.options import Upgrade

__all__ = [
    "Args",
    "Budget",
    "Context",
    "Event",
    "LoopResult",
    "Observer",
    "Run",
    "Tracing",
    "Upgrade",
    "Visit",
    "ask",
    "call",
    "context",
    "metered",
    "resource",
    "watch",
]
