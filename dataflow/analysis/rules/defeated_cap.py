from __future__ import annotations

from collections.abc import Iterator

from dataflow.analysis.report import Finding
from dataflow.analysis.rules.rule import rule
from dataflow.analysis.rules.subject import Cap, Flaw, Subject

_TEXT = """
The loop has a cap, and some path gets round it.

The loop compares a counter with a limit, so it looks safe, and it is safe on the paths that were tested. The
report shows another that can repeat for ever: the counter is skipped, set back, never advanced or stepped past
its limit, or an `or` lets the loop go on regardless.

```python
attempts = 0
while attempts < 5:
    reply = llm.invoke(prompt)
    if not reply:
        continue  # An empty reply is never counted.
    attempts += 1
```

Count first, so that no path can miss it, or use `for attempt in range(5)`. Join a cap to the other conditions
with `and`, and test it with `<`, not `!=`. A loop that waits for a person or serves requests is not reported.
"""


@rule("error", _TEXT)
def defeated_cap(subject: Subject) -> Iterator[Finding]:
    for loop in subject.loops:
        if loop.cap is not None and not loop.waits_for_input:
            path = [remark for remark in loop.report.witness if remark.message != loop.cap.message]
            if not loop.is_statement or loop.cap.comparison.position.line != loop.report.line:
                path.append(loop.report.witness[-1])
            label = "this loop's cap can be avoided for ever"
            yield loop.finding("defeated-cap", "error", loop.cap.message, label, _advice(loop.cap), path)


def _advice(cap: Cap) -> str:
    counter = f"`{cap.counter}`"
    match cap.flaw:
        case Flaw.SKIPPED if cap.step:
            return f"move `{cap.step.text}` (line {cap.step.position.line}) to the top of the loop"
        case Flaw.SKIPPED | Flaw.STILL:
            return f"advance {counter} on every path round the loop, where the test will see it"
        case Flaw.RESET:
            where = f" (line {cap.reset.position.line})" if cap.reset else ""
            return f"cap the resets of {counter}{where} too, with a second counter that only rises"
        case Flaw.OVERSHOT:
            return f"compare {counter} with `<` or `>=`, not for equality"
    return f"let `{cap.comparison.text}` end the loop by itself: go on only if it allows that `and` the rest does"
