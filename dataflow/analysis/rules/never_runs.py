from collections.abc import Iterator

from dataflow.analysis.report import Finding
from dataflow.analysis.rules.rule import rule
from dataflow.analysis.rules.subject import Subject

_TEXT = """
A loop's body can never run.

Its test is false from the start, or its cap is 0 or less. The work is skipped, and nothing says so.

```python
refine = WhileLoopPipeline([writer, critic])  # The default condition is false.
```

Give it a condition that holds at first, such as `lambda i, x: i < 3`, or remove the loop.
"""


@rule("warning", _TEXT)
def never_runs(subject: Subject) -> Iterator[Finding]:
    for loop in subject.loops:
        outcome = loop.outcome
        # `while False:` says so itself: it is how an empty generator is written.
        could_run = loop.has_tests and not loop.test_is_constant
        if outcome.verdict == "bounded" and outcome.bound == 0 and outcome.relation and could_run:
            help = "give it a condition that holds at first and a cap above 0, or remove it"
            yield loop.finding(
                "never-runs", "warning", "the body of this loop never runs", "its test is false from the start", help
            )
