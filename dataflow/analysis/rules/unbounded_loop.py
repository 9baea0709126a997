from collections.abc import Iterator

from dataflow.analysis.report import Finding
from dataflow.analysis.rules.rule import rule
from dataflow.analysis.rules.subject import Subject

_TEXT = """
A loop that calls a model, agent or tool, or retries on failure, has no cap.

It ends only when an outside answer lets it. A model that never says "done", or a service that stays down, keeps
it going for ever.

```python
while True:
    reply = llm.invoke(messages)
    if not reply.tool_calls:
        return reply
    messages += run_tools(reply.tool_calls)
```

Count the passes and stop at a limit: `for turn in range(20)`, `max_loop=` on a loop pipeline, `.limit()` on a
topology, or a counter in a graph's state that its router tests. A loop that waits for a person or serves
requests is not reported.
"""


@rule("warning", _TEXT)
def unbounded_loop(subject: Subject) -> Iterator[Finding]:
    for loop in subject.loops:
        if loop.outcome.verdict != "unbounded" or loop.cap or not (loop.agent or loop.retries) or loop.waits_for_input:
            continue
        # With a limit, the witness rests on a library that never counts, or on a source that never runs out.
        if loop.limit or loop.is_duplicate or loop.missing_cap:
            continue
        message = (
            f"nothing limits how often this loop calls `{loop.agent}`" if loop.agent else "this loop retries for ever"
        )
        label = "outside answers can keep it going"
        yield loop.finding("unbounded-loop", "warning", message, label, loop.fix, loop.report.witness)
