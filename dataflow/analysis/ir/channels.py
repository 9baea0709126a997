"""What a state graph's ir has beyond Python's: primitives on updates and routes, and calls that run at any time."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from dataflow.analysis.ir.ops import Code, Instruction, Op
from dataflow.graph import Graph
from dataflow.graph.channels import Channel, StateModel

CHANNEL_PRIMITIVES = {
    "input": "(key, the inputs of visible calls...): what a channel starts as; with no key, the whole state",
    "setting": "(name, what visible calls give for it...): the `config`, or another such thing that a node is given",
    "option": "(test): the bool that a test of the builder's gave",
    "perhaps": "(): a bool that nobody picks",
    "missing": "(): what a channel holds before its first write",
    "is missing": "(value)",
    "snapshot": "(a result or None, keys and values by turns): a new dict, whose other keys are those of the result",
    "updated": "(value, a node's result, `Write`): what a channel holds once that is merged in",
    "copied": "(value): it, or a copy of any depth",
    "blurred": "(value): it, or anything else",
    "entered": "(value, `Write`): it, or anything else that its channel is declared to hold",
    "goto": "(a node's result): where its `Command` leads",
    "target": "(a router's result): any one of the targets that it names",
    "leads": "(target, `Case`): whether that edge is taken",
}


@dataclass(frozen=True, eq=False)
class Write:
    """A node's write to a key, or with no key to the whole state. If `repeated`, it is made any number of times."""

    key: str | None
    channel: Channel
    node: str
    repeated: bool = False


@dataclass(frozen=True, eq=False)
class Case:
    """The key and the label of an edge that leaves a router."""

    key: object
    label: str


class StateGraphCode(Code):
    """One chain of a state graph's nodes. Its one parameter is whatever a `Send` carries."""

    def __init__(self, graph: Graph, model: StateModel) -> None:
        super().__init__(graph.name, "graph", graph.nodes[graph.start], None, None)
        self.model = model
        self.wiring: set[ast.AST] = set()  # The calls that hand LangGraph a function which is called here.
        self.concurrent: set[Instruction] = set()  # The calls that may also be made beside the chain, at any time.
        self.retried: set[Instruction] = set()  # The snapshots that several calls of a node are given.
        self.channel_loads: set[Instruction] = set()


def is_channel_primitive(step: Instruction) -> bool:
    return step.op is Op.PRIM and step.data in CHANNEL_PRIMITIVES
