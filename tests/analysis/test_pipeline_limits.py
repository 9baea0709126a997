"""`no-cap` warns of a pipeline's loop that has no verdict, unless something counts its passes."""

import time

import pytest

import dataflow


def agent(x):
    return x.answer()


def count(x):
    x["n"] += 1
    return x


def give_up(x):
    x["done"] = x["n"] > 5
    return x


CASES = {
    "a flag": (agent, lambda i, x: not x["done"], "", True),
    "a score": (agent, lambda i, x: x["score"] < 0.9, "", True),
    "the counter": (agent, lambda i, x: i * i < x["size"], 'i * i < x["size"]', False),
    "a count in the value": (count, lambda i, x: x["n"] < 5, 'x["n"] < 5', False),
    "a length": (agent, lambda i, x: len(x["said"]) < 9, 'len(x["said"]) < 9', False),
    "a budget": (agent, lambda i, x: x.tokens < 1000, "x.tokens < 1000", False),
    "a clock": (agent, lambda i, x: time.time() < x.deadline, "time.time() < x.deadline", False),
    "an operator's limit": (dataflow.SequentialPipeline([count, give_up]), lambda i, x: not x["done"], None, False),
    "a guard with no source": (agent, eval("lambda i, x: x"), None, False),
}


@pytest.mark.parametrize(("operator", "guard", "limit", "warns"), CASES.values(), ids=CASES)
def test_no_cap(operator, guard, limit, warns):
    # What an inner loop leaves in the value is not followed, so the outer one has no verdict.
    report = dataflow.check(dataflow.WhileLoopPipeline([operator, dataflow.ForLoopPipeline(agent, 2)], guard))
    assert (report.loops[0].verdict, report.loops[0].limit) == ("unknown", limit)
    assert [finding.rule for finding in report.findings] == ["no-cap"] * warns
