from collections.abc import Iterator

from dataflow.analysis.report import Finding
from dataflow.analysis.rules.rule import rule
from dataflow.analysis.rules.subject import Subject

_TEXT = """
A loop ends only under a condition, such as a cap that is not `None`.

This is a note, so that you know which setting the proof depends on. It is a warning if the cap is off by default
in a loop that calls a model, agent or tool or that retries: then whoever says nothing gets no cap.

```python
def solve(task, max_turns=None):
    turns = 0
    while max_turns is None or turns < max_turns:
        turns += 1
        if llm.invoke(task).done:
            break
```

Give the cap a default, such as `max_turns=20`, and let callers pass `None` on purpose.
"""
_HELP = "give the cap a default, and let callers switch it off on purpose"


@rule("note", _TEXT)
def optional_cap(subject: Subject) -> Iterator[Finding]:
    for loop in subject.loops:
        outcome = loop.outcome
        if loop.is_costly_and_unproved and not loop.cap and (off := loop.apparent_limit.off_by_default):
            message = f"`{loop.limit}` is all that limits this loop, and it is off by default"
            yield loop.finding("optional-cap", "warning", message, f"by default {off}", _HELP)
        if outcome.verdict != "conditional" or (loop.origin == "for" and loop.apparent_limit.is_data):
            continue
        message = f"this loop is sure to end only if {' and '.join(outcome.conditions or outcome.assumes[:1])}"
        is_costly = (loop.agent or loop.retries) and not loop.waits_for_input
        if is_costly and (off := outcome.off_by_default or loop.apparent_limit.off_by_default):
            yield loop.finding("optional-cap", "warning", message, f"by default {off}", _HELP)
        else:
            yield loop.finding(
                "optional-cap", "note", message, "its cap can be switched off", "check the setting where it is given"
            )
