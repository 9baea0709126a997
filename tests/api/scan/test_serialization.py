import inspect
import marshal

import pytest

from dataflow.analysis.report import Finding, Remark, Report
from dataflow.api.scan.serialization import pack, unpack
from dataflow.syntax.modules import Module, Project


@pytest.mark.parametrize(
    "value",
    [
        Module("m.py", Project(), lambda _: inspect.getsource(inspect)).outline,
        Report(findings=[Finding("r", "note", "a\udc80.py", 1, 2, "m", "h", [Remark("b", 3, "c")])], calls={"f": None}),
        {"key": (Remark("b", 3, "c"), {1.5})},
    ],
    ids=["outline", "report", "nested"],
)
def test_a_value_comes_back_as_it_was(value):
    again = unpack(marshal.loads(marshal.dumps(pack(value))))
    assert (type(again), again) == (type(value), value)


def test_no_other_class_is_packed_or_built():
    with pytest.raises(ValueError):
        pack([Project()])
    with pytest.raises(LookupError):
        unpack(("dataflow.syntax.modules.Project", []))
