"""What the command line says where going on would not do what its user expects."""

from tests.projects import command

APP = """
import dataflow

@dataflow.flow
def work(x):
    for _ in range(3):
        abs(1)
    raise RuntimeError("gave up")
"""


def test_a_budget_that_is_dropped_and_a_raise_that_would_repeat_are_told_of(project):
    (project / "app.py").write_text(APP)
    store = "--store", "runs.db", "-q"
    first = command("run", "app.py:work", "--run-id", "r", "--max-steps", "1", "--budget-per", "run", *store)
    second = command("resume", "app.py:work", "r", "--max-steps", "1", *store)
    third = command("resume", "app.py:work", "r", *store)
    assert ["replace the run's own budget" in done.stderr for done in (first, second, third)] == [False, True, False]
    assert ["runs fork app.py:work r" in done.stderr for done in (first, second, third)] == [False, False, True]
