from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dataflow.analysis.report import Ceiling, Finding
from dataflow.analysis.rules.rule import rule
from dataflow.analysis.rules.subject import Subject

_TEXT = """
One call of a function can make more model calls than `--max-calls` allows.

The rule is off until `--max-calls N`, or `max-calls` in `[tool.dataflow]`, gives a number. It takes the function's
[ceiling](ceilings.md) with each setting at its default, and also fires where that gives no number. Caps multiply, so
under `--max-calls 20` this is too many, though each loop looks modest:

```python
for turn in range(10):
    for attempt in range(3):
        if llm.invoke(prompt).ok:
            break
```

Lower a cap or its default. Where there is no number, cap the loop that the message names, give the setting a default,
or cut the input to a length, as in `items[:20]`.
"""


@dataclass
class Allowance(Subject):
    """Ceilings are known only when every file has been checked, so they are a subject of their own."""

    ceilings: Sequence[Ceiling] = ()
    max_calls: int = 0


@rule("error", _TEXT)
def too_many_calls(subject: Subject) -> Iterator[Finding]:
    if not isinstance(subject, Allowance):
        return
    for ceiling in subject.ceilings:
        if ceiling.by_default is None or ceiling.by_default > subject.max_calls:
            message, label, help = _wording(ceiling, subject.max_calls)
            yield Finding("too-many-calls", "error", ceiling.path, ceiling.line, 1, message, help, [], label)


def _wording(ceiling: Ceiling, allowed: int) -> tuple[str, str, str]:
    name, most = f"`{ceiling.function}`", ceiling.by_default
    if ceiling.calls is None:
        return f"{name} has no ceiling on its model calls", ceiling.reason, "give what repeats the call a cap"
    if most is None:
        message = f"{name} has no ceiling on its model calls with default settings"
        return message, f"at most {ceiling.calls}", "give each setting a number as its default, and cut inputs short"
    message = f"{name} can make {most:,} model {'call' if most == 1 else 'calls'}, and the limit is {allowed:,}"
    if ceiling.calls == most:
        return message, f"at most {most:,}", "lower a cap"
    return message, f"at most {ceiling.calls}, which is {most:,} by default", "lower a cap or its default"
