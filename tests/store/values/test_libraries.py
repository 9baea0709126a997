"""What is accepted for storing loads in a process that has only imported the program."""

import enum
import io
import json
import subprocess
import sys
import threading
import time
import types
import zoneinfo
from collections import defaultdict
from pathlib import Path

import openai
import pydantic
import pytest

import dataflow as df
from dataflow.store.values.codec import Encoder, Unstorable, decode, fingerprint
from tests.store import library_values
from tests.store.library_values import Answer, Page
from tests.store.values.test_codec import again

ASK = df.Ask(len, lambda x, answer: x)
RESUME = """
import sys
import dataflow as df
from tests.store import library_values

assert not {"openai", "anthropic", "langchain_core"} & sys.modules.keys()
back = df.resume(df.Ask(len, lambda x, answer: x), "r", store=sys.argv[1], answer=1).value
for old, new in zip(back, getattr(library_values, sys.argv[2])(), strict=True):
    assert type(old) is type(new) and old == new, (old, new)
"""


def in_new_process(program, *args, cwd=Path(__file__).parents[3]):
    done = subprocess.run([sys.executable, "-c", program, *map(str, args)], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def refusal(value, codec=None):
    with pytest.raises(Unstorable) as caught:
        Encoder(codec or {}).encode(value)
    return str(caught.value.error("x"))


@pytest.mark.parametrize("library", ["pydantic", "openai", "anthropic", "langchain_core"])
def test_what_a_library_hands_out_resumes_in_a_new_process(library, tmp_path):
    module = pytest.importorskip(library)
    if library == "openai" and not hasattr(module.resources.chat.Completions, "parse"):
        pytest.skip("this release has no parse()")
    maker = f"of_{library.removesuffix('_core')}"
    df.run(ASK, getattr(library_values, maker)(), store=tmp_path / "runs.db", run_id="r")
    in_new_process(RESUME, tmp_path / "runs.db", maker)


def test_a_model_whose_arguments_have_no_name_loads_as_its_generic_class(tmp_path):
    df.run(ASK, [library_values.unspellable()], store=tmp_path / "runs.db", run_id="r")
    program = """
import sys, dataflow as df
from tests.store.library_values import Page
[page] = df.load_run(df.Ask(len, lambda x, answer: x), "r", store=sys.argv[1]).value
assert type(page) is Page and page.item == 1
"""
    in_new_process(program, tmp_path / "runs.db")


def test_a_parametrised_model_that_was_stored_by_name_alone_loads():
    page = decode([f"record {Page.__module__}:Page[Gone]", "item", 1], {})
    assert (type(page), page.item) == (Page, 1)


def test_the_ids_of_a_batch_leave_out_what_only_helps_to_load():
    name = f"{Page.__module__}:Page[int]"
    slots = "'__pydantic_extra__',None,'__pydantic_fields_set__',set(),'__pydantic_private__',None"
    expected = f"list(model('{name}'),record {name}({slots}))"
    assert fingerprint([Page[int], Page[int].model_construct()], None).decode() == expected


def test_stored_text_is_never_evaluated_as_a_type(tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    for spelled in ["List", code], [f"{Page.__module__}:Page", code], [f"{Page.__module__}:Page", ["var", code]]:
        with pytest.raises(df.CodecError):
            decode(["alias", json.dumps(spelled)], {})
    assert not (tmp_path / "ran").exists()


def test_a_loaded_package_has_a_module_imported_only_if_that_defines_the_class(tmp_path, monkeypatch):
    (package := tmp_path / "lazy_package").mkdir()
    (package / "__init__.py").touch()
    (package / "shapes.py").write_text("class Reply(dict): pass")
    for script in "script", "__main__":
        (package / f"{script}.py").write_text("raise SystemExit" + "\nclass Reply(dict): pass" * (script != "script"))
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(df.CodecError, match="Import the module"):
        decode(["mapping lazy_package.shapes:Reply", None], {})
    try:
        __import__("lazy_package")
        assert type(decode(["mapping lazy_package.shapes:Reply", None], {})).__name__ == "Reply"
        for module in "script", "__main__", "gone", "gone.too":
            with pytest.raises(df.CodecError, match="no such class"):
                decode([f"mapping lazy_package.{module}:Reply", None], {})
    finally:
        for name in "lazy_package", "lazy_package.shapes":
            sys.modules.pop(name, None)


def test_sentinels_come_back_as_themselves():
    fresh, sentinel, dots = again([openai.NotGiven(), openai.NOT_GIVEN, ...])
    assert (type(fresh), sentinel is openai.NOT_GIVEN, dots) == (openai.NotGiven, True, ...)
    with pytest.raises(df.CodecError):
        decode(["sentinel", "os", "environ"], {})


@pytest.mark.parametrize(
    "plain", ["é\ud800", b"a", 2**70, 1.5, [1, [2]], (1, [2]), {1}, frozenset({1})], ids=lambda v: type(v).__name__
)
def test_a_subclass_of_a_builtin_type_comes_back_without_its_code_being_called(plain):
    def called(*args):
        raise AssertionError("called")

    base = type(plain)
    cls = type(f"My{base.__name__}", (base,), {})
    value = cls(plain)
    value.note = [1]
    for name in "new", "init", "iter", "str", "int", "float", "bytes", "setattr":
        setattr(cls, f"__{name}__", called)
    back = again(value)
    assert (type(back), back == plain, back.note) == (cls, True, [1])


def test_what_could_not_be_loaded_is_refused_when_it_is_stored():
    class Open(enum.Enum):
        KNOWN = 1

        @classmethod
        def _missing_(cls, value):
            member = object.__new__(cls)
            member._name_, member._value_ = "OTHER", value
            return member

    empty_zone = b"TZif" + bytes(32) + bytes([0, 0, 0, 1, 0, 0, 0, 4]) + bytes(6) + b"UTC\0"
    assert "not a declared member" in refusal(Open(2))
    assert "named time zones" in refusal(zoneinfo.ZoneInfo.from_file(io.BytesIO(empty_zone)))
    assert "no stored form" in refusal(time.gmtime(0))


def test_a_page_of_results_is_refused_as_it_holds_the_client():
    message = refusal(library_values.openai_client().models.list())
    assert "no stored form" in message and "sk-unused" not in message


def advised_codec(message, **names):
    """Return the codec that a message gives, as a user would type it."""
    return eval(message[message.index("codec=") + 6 : message.rindex("}") + 1], {"types": types, **names})


def test_a_secret_is_stored_only_when_that_is_asked_for():
    secret = pydantic.SecretStr("hunter2")
    message = refusal({"key": secret})
    assert "x['key']" in message and "not encrypted" in message and "hunter2" not in message
    assert again(secret, advised_codec(message, SecretStr=pydantic.SecretStr)) == secret


def test_the_advice_for_a_defaultdict_works():
    counts = defaultdict(lambda: 1, a=[Answer(city="Oslo")])
    message = refusal({"counts": counts})
    assert message.startswith("cannot store x['counts']: the factory of this defaultdict")
    back = again(counts, advised_codec(message, defaultdict=defaultdict, factory=lambda: 1))
    assert (back == counts, back["new"]) == (True, 1)


def local_instance():
    class Local:
        pass

    return Local()


@pytest.mark.parametrize(
    "value",
    [lambda: 1, len, sys, (n for n in ()), {}.keys(), iter([]), threading.Lock(), local_instance(), object(), Path],
    ids=lambda value: type(value).__name__,
)
def test_the_advice_for_any_type_can_be_typed(value):
    names = {"value": value, "encode": lambda value: 1, "decode": lambda stored: value}
    assert again([value], advised_codec(refusal([value]), **names))[0] is value
