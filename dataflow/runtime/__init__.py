"""Traverse a graph. Start at `traversal`; `jobs` leads there from `p(x)`, `run` and `resume`.

- Moving: `tokens` cross a `program`, and share a `run_state`. An `execution` calls the user's code for them;
  `constructs` are steps, forks and asks, and `flows` runs statements. `calls` leads into another graph, and `recovery`
  on from an error.
- Noticing `stalls`, by the `digests` of keys: at a node of a pipeline, or by `watching` in a flow.
- Waiting: `engines` and `async_engine`, with their `threads` and `lanes`.
- Stopping: a `budget`, which `metering` holds model clients to, and the `keyboard`.
- Watching: `observers`, which are the `journal` of a store, the `events` of `streams`, and `tracing` with its `spans`.
- Going on later: `resuming` from `dumps`, on the same `structure` and with operators' `states`. `history` only reads.
- Going on otherwise: `upgrading` by a `matching` of nodes, with the same `keys`; `editing` a value, which `handouts`
  notice. `verifying` rehearses that.
- Going back: the `timeline` of values, their `changes`, and `forking`.
"""

from dataflow.runtime.budget import Budget
from dataflow.runtime.current import Context, context, resource
from dataflow.runtime.events import Event
from dataflow.runtime.flows.arguments import Args
from dataflow.runtime.flows.asking import ask
from dataflow.runtime.jobs import call
from dataflow.runtime.metering.clients import metered
from dataflow.runtime.observers import Observer
from dataflow.runtime.results import LoopResult, Run, Visit
from dataflow.runtime.tracing import Tracing
from dataflow.runtime.upgrading import Upgrade
from dataflow.runtime.watching import watch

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
