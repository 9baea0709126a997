"""What holds of every graph, so that no back end needs to test for it."""

from dataflow.errors import GraphError
from dataflow.graph.model import Edge, Graph, Kind, Node, On

_OUTCOMES = {
    Kind.START: {On.NEXT},
    Kind.END: set(),
    Kind.OPERATOR: {On.NEXT, On.RAISE},
    Kind.CONDITION: {On.TRUE, On.FALSE, On.RAISE},
    Kind.BREAK: {On.TRUE, On.FALSE},
    Kind.SWITCH: {On.CASE, On.DEFAULT, On.RAISE},
    Kind.FORK: {On.NEXT},
    Kind.JOIN: {On.NEXT},
    Kind.ASK: {On.NEXT, On.TRUE, On.FALSE, On.RAISE},
}


def check_invariants(graph: Graph) -> None:
    """Raise `GraphError` unless all of these hold.

    - There is one start, which no edge enters, and one end, which none leaves.
    - A node has only the outcomes of its kind; only a fork or a switch has one of them twice.
    - An edge resets the counter of each loop that it enters, and lists each loop that it leaves.
    - A back-edge goes from inside its loop to the header, and steps the counter.
    - Without its back-edges the graph is acyclic.
    """
    for edge in graph.edges:
        if edge.source not in graph.nodes or edge.target not in graph.nodes or edge.target == graph.start:
            raise GraphError(f"edge {edge.source} -> {edge.target} has no node at an end, or enters the start")
    for loop in graph.loops.values():
        header = graph.nodes.get(loop.header)
        if header is None or loop.name not in graph.enclosing(header.loop):
            raise GraphError(f"the header of loop {loop.name!r} is not inside it")
    for node in graph.nodes.values():
        _check_node(graph, node)
    for edge in graph.edges:
        _check_counters(graph, edge)
    forward_order(graph)


def forward_order(graph: Graph) -> list[str]:
    """Return the node ids so that every edge but the back-edges goes forward (Kahn's algorithm).

    Not networkx's: every call of a pipeline comes through here, and must not import it.
    """
    waiting = dict.fromkeys(graph.nodes, 0)
    for edge in graph.edges:
        if edge.repeats is None:
            waiting[edge.target] += 1
    order = [node for node, count in waiting.items() if not count]
    outgoing = graph.outgoing
    for node in order:
        for edge in outgoing[node]:
            if edge.repeats is None:
                waiting[edge.target] -= 1
                if not waiting[edge.target]:
                    order.append(edge.target)
    if len(order) < len(waiting):
        stuck = [graph.nodes[node].label for node, count in waiting.items() if count]
        raise GraphError(f"a cycle has no back-edge, at or before {stuck[:5]}")
    return order


def _check_node(graph: Graph, node: Node) -> None:
    if (node.kind is Kind.START) != (node.id == graph.start) or (node.kind is Kind.END) != (node.id == graph.end):
        raise GraphError(f"node {node.id} is a {node.kind}: a graph has exactly one start and one end")
    outcomes = [edge.on for edge in graph.outgoing[node.id]]
    distinct = set(outcomes)
    repeated = len(distinct) < len(outcomes) and node.kind not in (Kind.FORK, Kind.SWITCH)
    one_sided = node.kind in (Kind.CONDITION, Kind.BREAK) and On.TRUE not in distinct
    stranded = not outcomes and node.kind is not Kind.END
    if repeated or one_sided or stranded or not distinct <= _OUTCOMES[node.kind]:
        found = [outcome.value for outcome in outcomes]
        raise GraphError(f"{node.kind} node {node.id} ({node.label!r}) has the outcomes {found}")


def _check_counters(graph: Graph, edge: Edge) -> None:
    source, target = graph.nodes[edge.source].loop, graph.nodes[edge.target].loop
    if source == target and edge.repeats is None and not edge.leaves and not edge.counters:
        return
    outside, inside = set(graph.enclosing(source)), set(graph.enclosing(target))
    kept = outside & inside
    expected = {}
    if edge.repeats is not None:
        if edge.repeats not in kept or graph.loops[edge.repeats].header != edge.target:
            raise GraphError(f"back-edge {edge.source} -> {edge.target} misses the header of {edge.repeats!r}")
        kept = set(graph.enclosing(edge.repeats))
        expected[edge.repeats] = "step"
    expected.update(dict.fromkeys(inside - kept, "reset"))
    found = {name: change for name, change in edge.counters.items() if name in graph.loops}
    if found != expected or set(edge.leaves) != outside - kept:
        raise GraphError(
            f"edge {edge.source} -> {edge.target} has counters {found} and leaves {list(edge.leaves)}; "
            f"its ends call for {expected} and {sorted(outside - kept)}"
        )
