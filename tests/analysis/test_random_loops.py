import os

from tests.analysis.checking import first_loop
from tests.analysis.random_loops import make_loop, source, worst_case

COUNT = int(os.environ.get("DATAFLOW_RANDOM_LOOPS", "100"))


def test_verdicts_agree_with_trying_every_answer():
    ending = proved = exact = endless = shown = 0
    for seed in range(COUNT):
        parts = make_loop(seed)
        text, truth = source(*parts), worst_case(*parts)
        loop = first_loop(text)
        if truth is None:
            assert loop.verdict in ("unbounded", "infinite", "unknown"), f"false proof:\n{text}"
            endless += 1
            shown += loop.verdict != "unknown"
            continue
        assert loop.verdict in ("bounded", "unknown"), f"{loop.verdict}, but ends within {truth}:\n{text}"
        assert loop.bound is None or loop.bound >= truth, f"bound {loop.bound}, but makes {truth}:\n{text}"
        ending += 1
        proved += loop.verdict == "bounded"
        exact += loop.bound == truth
    print(f"{ending} end: {proved} proved, {exact} exactly; {endless} need not end: {shown} shown")
    assert min(ending, endless) > COUNT / 10
    assert proved >= 0.95 * ending
    assert exact >= 0.85 * ending
    assert shown >= 0.85 * endless
