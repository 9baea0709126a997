import pytest

import dataflow as df
from tests.flows.programs import load
from tests.runtime.conftest import no_thread_is_left, run, store  # noqa: F401


@pytest.fixture
def stepwise(store):  # noqa: F811
    """Run a flow from a store, one step at a time, with the answers that it asks for."""

    def see_through(func, x=None, answers=()):
        answers, options = iter(answers), {"store": store, "budget": df.Budget(steps=1)}
        run = df.run(func, x, **options)  # noqa: F811
        for _ in range(500):
            if run.status == "done":
                return run.value
            run = df.resume(func, run.id, answers={key: next(answers) for key in run.questions}, **options)
        raise AssertionError("the run gets no further")

    return see_through


@pytest.fixture
def module():
    """Run source as a notebook runs a cell, and return its flow `f`."""
    return lambda text: load(f"import dataflow as df\n{text}", print, as_flow=True, name="cell")["f"]
