from collections.abc import Iterator

from dataflow.analysis.reasons import remark
from dataflow.analysis.report import Finding
from dataflow.analysis.rules.rule import rule
from dataflow.analysis.rules.subject import Subject

_TEXT = """
A graph's recursion limit ends the run before a cycle meets its own cap.

The cap is there to leave in good order, with the best answer so far. But each node of a pass takes one step of
`recursion_limit`, so the run raises `GraphRecursionError` first, and the work is lost.

```python
from langgraph.graph import END, START, StateGraph

graph = StateGraph(dict).add_node("write", lambda s: {"n": s["n"] + 1, "ok": llm.invoke(prompt).ok})
graph.add_edge(START, "write").add_conditional_edges("write", lambda s: END if s["ok"] or s["n"] >= 50 else "write")
graph.compile().invoke({"n": 0}, {"recursion_limit": 25})
```

Raise `recursion_limit` above the cap times the nodes of a pass, or lower the cap.
"""


@rule("warning", _TEXT)
def unreachable_cap(subject: Subject) -> Iterator[Finding]:
    for loop in subject.loops:
        if (cutoff := loop.cutoff) is not None and not loop.waits_for_input:
            needed = cutoff.passes * cutoff.steps_a_pass
            message = f"the recursion limit of {cutoff.steps} ends the run before this cycle's cap does"
            label = f"its {cutoff.passes} passes take {needed} steps"
            help = f"raise `recursion_limit` above {needed}, or lower the cap"
            yield loop.finding(
                "unreachable-cap", "warning", message, label, help, [remark(cutoff.position, "it is set here")]
            )
