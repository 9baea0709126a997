"""A state graph, as LangGraph runs it: nodes that return updates to shared channels, in supersteps.

`StateModel` is such a graph's `context`, and the rest are the actions of its nodes. Callables and values
are descriptions (see `dataflow.syntax.known`).
"""

from collections.abc import Mapping
from enum import Enum
from typing import Any, Literal, NamedTuple

from dataflow.graph.gaps import Gap
from dataflow.graph.model import Graph, Position

START, END = "__start__", "__end__"
# What LangGraph 1.3 allows when nobody sets a limit (1.0 allowed 25). It ends a run too late to count as a cap.
DEFAULT_RECURSION_LIMIT = 10_007
# A call that resumes spends no steps on its input, and so has this many more for its nodes.
RESUMED_STEPS = 2


class Builtin(Enum):
    """Parts of LangGraph whose behaviour is known."""

    ADD = "operator.add"
    MESSAGES = "add_messages"
    REMAINING_STEPS = "RemainingSteps"
    IS_LAST_STEP = "IsLastStep"
    TOOLS = "ToolNode"
    AGENT = "create_react_agent"
    TOOLS_CONDITION = "tools_condition"
    OPAQUE = "something that cannot be seen"


class Channel(NamedTuple):
    """One key of the state. Without a reducer, an update replaces its value.

    `kind` is the builtin type that it is declared as, if any. `default` is what a node sees before any write.
    One that is `guessed` has no declaration that can be seen, and its `kind` is only what it is used as.
    """

    reducer: Any = None
    kind: str | None = None
    optional: bool = False
    default: Any = None
    declared: Any = None
    guessed: bool = False
    fallbacks: tuple[int, ...] = ()  # What `state.get` is told to give while it is missing.

    @property
    def has_a_start(self) -> bool:
        """Whether its reducer begins with an empty value of its type, and so takes no first update as it is."""
        return self.reducer is not None and self.kind is not None and not self.optional


class View(NamedTuple):
    """How a function sees the state: by key, or as the attributes of `schema`, which may be a pydantic model.

    `keys` are those that it sees, if that is known. A validator may change those that are `validated`.
    """

    style: Literal["keys", "attributes", "model", "unknown"]
    keys: frozenset[str] | None = None
    schema: Any = None
    validated: frozenset[str] = frozenset()
    is_doubtful: bool = False  # It may lack any key but those that it is seen to declare.
    declared: frozenset[str] = frozenset()
    remade: frozenset[str] = frozenset()  # Until one of these is written, each snapshot has a new default for it.


class Start(NamedTuple):
    """A visible call of the graph: the plain values among its input, and the keys that it is sure to lack."""

    position: Position | None
    values: Mapping[str, Any]
    absent: frozenset[str] = frozenset()


class RecursionLimit(NamedTuple):
    """An explicit limit on supersteps. It `binds` if no call of the graph can be without it."""

    steps: int | str
    position: Position
    binds: bool
    resumed: bool = False  # Some call may take up an earlier one.

    @property
    def most(self) -> int | str:
        """The most supersteps of one call."""
        if not self.resumed:
            return self.steps
        return self.steps + RESUMED_STEPS if isinstance(self.steps, int) else f"({self.steps}) + {RESUMED_STEPS}"


class Update(NamedTuple):
    """Call `func` on a snapshot of the state, and merge the update that it returns.

    `func` is a description, a `Builtin` or a subgraph. A node that is `sent` may be given the argument of a
    `Send` instead of the state. One that is `many` stands for all that a loop of unknown length adds.
    """

    name: str
    func: Any
    sent: bool = False
    many: bool = False
    deferred: bool = False
    writes: tuple[str, ...] = ()  # The keys that a `Builtin` writes.
    view: View | None = None  # If it is not the graph's.
    pauses: bool = False  # The graph stops for a person before or after it.
    tools: tuple[Any, ...] = ()  # The visible functions that a prebuilt node may call.
    shares_state: bool = False  # One of those asks to be given the state.
    attempts: int | None = 1  # The most that its retry policy allows.
    cached: bool = False  # A cache may replay an earlier update, and its routers' choices, and call none of them.
    escapes: bool = False  # A graph that it runs may end it early, with a `Command` for this one.


class Decide(NamedTuple):
    """Call `func` on a snapshot that has node `source`'s update, drop its writes, and follow what it returns.

    It may return `several` targets, which then run in one step.
    """

    source: str
    func: Any
    several: bool = False
    view: View | None = None
    typed: bool = False  # It declares the class that it takes.
    vague: bool = False  # Nothing says that it returns one target, though a proof takes it to.


class Follow(NamedTuple):
    """Follow the `goto` of the `Command` that node `source` returned; the default edge is for none."""

    source: str
    several: bool = False


class Spread(NamedTuple):
    """Take every edge: their targets run in one step."""


class Gather(NamedTuple):
    """Go on once each of `sources` has run."""

    sources: tuple[str, ...]


class Option(NamedTuple):
    """Branch on a test that the builder made once. Nodes with the same `serial` get the same answer."""

    serial: int
    text: str


class Unresolved(NamedTuple):
    """Go to a node that could not be worked out."""


class Sent(NamedTuple):
    """The key of an edge that is taken by `Send(node, ...)`, which no path map renames."""

    node: str


class AnyKey(NamedTuple):
    """The key of an edge that is taken for a value which only the builder knew."""

    text: str


class Overlap(NamedTuple):
    """The nodes that run in the same superstep as one node: those that always do, and those that may.

    A node that may run beside itself is in its own `maybe`. `before` run while a deferred node waits.
    """

    always: frozenset[str] = frozenset()
    maybe: frozenset[str] = frozenset()
    before: frozenset[str] = frozenset()


class StateModel(NamedTuple):
    """What a state graph's nodes share.

    Unless it is `closed`, the state may have channels that are not listed. A state that `is_one_value` is a
    plain dict, which each update replaces whole. A graph that `is_plain` takes and returns all its channels.
    """

    channels: Mapping[str, Channel]
    view: View
    closed: bool
    is_one_value: bool = False
    is_plain: bool = True
    starts: tuple[Start, ...] = ()
    limit: RecursionLimit | None = None
    gaps: tuple[Gap, ...] = ()
    assumes: tuple[str, ...] = ()
    styles: frozenset[str] = frozenset()  # Those of all its views.
    inputs: tuple[Any, ...] = ()  # The expression that each visible call is given.
    wiring: frozenset[Any] = frozenset()  # The calls, as syntax, that add its visible functions and no others.
    remembers: bool = False  # It has a checkpointer.
    is_steered: bool = False  # A call may begin at any node, with any state.
    may_overwrite: bool = False  # Some code may bypass a reducer with `Overwrite`.
    leaves_for_its_parent: bool = False  # A node may end it with a `Command` for the graph around it.
    configs: tuple[Any, ...] = ()  # The expression that each visible call is given for its `config`.
    contexts: tuple[Any, ...] = ()

    def reduces_its_start(self, key: str) -> bool:
        """Whether a count has a reducer of the author's, and it is known what each call gives that reducer."""
        channel = self.channels.get(key, Channel())
        is_own = channel.has_a_start and channel.kind == "int" and not isinstance(channel.reducer, Builtin)
        return is_own and bool(self.starts) and all(key in (*one.values, *one.absent) for one in self.starts)


def model_of(graph: Graph) -> StateModel:
    assert isinstance(graph.context, StateModel)
    return graph.context


def updates(graph: Graph) -> dict[str, Update]:
    """Return the action of each node that the author added, by node id."""
    return {node.id: node.action for node in graph.nodes.values() if isinstance(node.action, Update)}
