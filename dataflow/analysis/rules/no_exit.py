from collections.abc import Iterator

from dataflow.analysis.report import Finding
from dataflow.analysis.rules.rule import rule
from dataflow.analysis.rules.subject import Subject

_TEXT = """
A loop that calls a model, agent or tool has no way out.

Once it is entered only an exception ends it, and every pass costs money.

```python
refine = WhileLoopPipeline([writer, critic], lambda i, x: True)
```

Give it an exit and a cap: `lambda i, x: not x["approved"]` with `max_loop=5`. A loop that waits for a person or
serves requests is not reported.
"""


@rule("error", _TEXT)
def no_exit(subject: Subject) -> Iterator[Finding]:
    for loop in subject.loops:
        if loop.outcome.verdict == "infinite" and not loop.cap and loop.agent and not loop.waits_for_input:
            message = f"this loop calls `{loop.agent}` and never ends"
            help = "give it an exit that it can reach, and a cap on its passes"
            yield loop.finding("no-exit", "error", message, "only an exception ends it", help, loop.report.witness)
