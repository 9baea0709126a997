from collections.abc import Iterator

from dataflow.analysis.report import Finding
from dataflow.analysis.rules.rule import rule
from dataflow.analysis.rules.subject import Subject

_TEXT = """
An agent or retry loop can go round without meeting a count, a clock or a budget.

Its verdict is `unknown`: it was shown neither to end nor to go on for ever. But no exit depends on how long it has
run, or none does on some way round that calls the model. A count of errors, for example, does not hold a model that
keeps asking for tools.

```python
scores = [0.0]
while max(scores) < 0.9:
    scores.append(llm.invoke(prompt).score)
```

Count the passes and stop at a limit, as `for turn in range(20)` does. `dataflow check --fix` can add the count. A
loop that waits for a person, serves requests, polls, or works through a list or a source of data is not reported.

A loop that a framework or a retry library runs is reported if its cap is left out or switched off, or is a default of
1,000 or more. Its verdict is `unbounded`, and the finding names the setting to give.
"""


@rule("warning", _TEXT)
def no_cap(subject: Subject) -> Iterator[Finding]:
    for loop in subject.loops:
        if loop.missing_cap:
            yield loop.finding("no-cap", "warning", loop.missing_cap, "it has no cap", loop.fix, loop.witness)
        elif (
            loop.outcome.verdict == "unknown"
            and loop.role in ("agent", "retry")
            and loop.limit == ""
            and not loop.is_duplicate
        ):
            doing = f"calls `{loop.agent}`" if loop.agent else "retries"
            message = f"no count, clock or budget limits how often this loop {doing}"
            yield loop.finding("no-cap", "warning", message, "it has no cap", loop.fix, loop.apparent_limit.remarks)
