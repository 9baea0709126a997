"""The names that build pipelines and state graphs. Most files have none, and are read without the evaluator."""

from dataflow.syntax.modules import Module

PARAMETERS = {
    "SequentialPipeline": ("operators",),
    "IfElsePipeline": ("condition_func", "if_body_operators", "else_body_operators"),
    "SwitchPipeline": ("condition_func", "case_operators", "default_operators"),
    "ForLoopPipeline": ("loop_body_operators", "max_loop", "break_func"),
    "WhileLoopPipeline": ("loop_body_operators", "condition_func"),
    "Topology": ("name",),
    "Step": ("body",),
    "ParallelPipeline": ("branches", "merge"),
    "MapPipeline": ("body", "items", "merge"),
    "Ask": ("question", "apply"),
}
CLASSIC = tuple(PARAMETERS)[:5]
FUNCTIONS = {kind.lower(): kind for kind in CLASSIC}
# Names that only a pipeline has, and those that need the package's name beside them.
PIPELINE_WORDS = frozenset({*CLASSIC, *FUNCTIONS, "ParallelPipeline", "MapPipeline"})
_OWN_WORDS = frozenset({*PARAMETERS, *FUNCTIONS})

WIRING = frozenset(
    [
        "add_node",
        "add_edge",
        "add_sequence",
        "add_conditional_edges",
        "set_entry_point",
        "set_conditional_entry_point",
        "set_finish_point",
    ]
)
# Other libraries' graphs have `add_node` and `add_edge` too.
LANGGRAPH_WORDS = frozenset({"StateGraph", "MessageGraph", *WIRING} - {"add_node", "add_edge"})


def building_words(module: Module) -> set[str]:
    """Return the names in a file whose calls may build a graph."""
    words = module.outline.words
    found = {word for word in PIPELINE_WORDS if word in words}
    if "dataflow" in words:
        found.update(word for word in _OWN_WORDS if word in words)
    wiring = {word for word in LANGGRAPH_WORDS | WIRING if word in words}
    if "langgraph" in words or wiring & LANGGRAPH_WORDS:
        found |= wiring
    return found
