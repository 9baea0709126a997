"""What the standard library does with what it is handed.

A function that has no row here may do anything to its arguments, and keep them. A row can only win a proof.
"""

from __future__ import annotations

import re
from enum import Enum, auto
from functools import cache

from dataflow.analysis.facts.abstract_values import CONTAINERS, IMMUTABLE, is_standard


class Effect(Enum):
    READS = auto()  # It changes and keeps nothing, and its result holds nothing that it was given.
    COPIES = auto()  # Its result is a new container with the items of its first argument.
    ITERATES = auto()  # Its result may hold its arguments' items, and call a callable among them.
    PASSES = auto()  # Its result may be, hold or call any of its arguments.
    SAME = auto()  # It returns its last argument.
    MUTATES = auto()  # It changes its first argument, may put the others into it, and keeps nothing.
    UNKNOWN = auto()
    PIPELINE = auto()  # It is dataflow's: it makes or runs a pipeline of the callables that it is handed.
    UNSEEN = auto()  # It is no part of the standard library.


def _rows(effect: Effect, **modules: str) -> dict[str, Effect]:
    return {f"{module}.{name}": effect for module, names in modules.items() for name in names.split()}


_READING_MODULES = """
    base64 binascii calendar codecs datetime decimal difflib errno fnmatch fractions glob hashlib hmac html json keyword
    linecache logging math mimetypes ntpath os pathlib platform posixpath pprint re reprlib secrets shlex shutil socket
    stat statistics string struct subprocess tempfile textwrap time traceback unicodedata urllib uuid warnings zlib io
    random bisect ast tokenize getpass select
""".split()
_EFFECTS = {
    **dict.fromkeys(_READING_MODULES, Effect.READS),
    **_rows(
        Effect.READS,
        builtins="""abs all any ascii bin bool bytes callable chr divmod float format hasattr hash hex id input int
            isinstance issubclass len oct open ord pow print range repr round slice str bytearray complex""",
        copy="deepcopy",
        dataclasses="asdict astuple fields is_dataclass",
        inspect="""iscoroutinefunction iscoroutine isawaitable isasyncgen isasyncgenfunction isgenerator isclass
            isgeneratorfunction isfunction ismethod signature getdoc getsource cleandoc""",
        asyncio="iscoroutinefunction iscoroutine sleep Lock Event Semaphore",
        threading="Lock RLock Event Semaphore",
        pickle="dumps dump",
        sys="exit getsizeof stdout stderr",
        typing="get_type_hints",
        operator="index length_hint",
    ),
    **_rows(
        Effect.COPIES,
        builtins="list tuple set frozenset sorted reversed dict",
        collections="deque OrderedDict Counter",
        copy="copy",
        random="sample choices Random().sample Random().choices",
    ),
    **_rows(Effect.ITERATES, builtins="enumerate zip map filter sum", heapq="nsmallest nlargest"),
    **_rows(Effect.ITERATES, itertools="islice chain chain.from_iterable zip_longest product count batched pairwise"),
    **_rows(
        Effect.PASSES,
        builtins="iter next anext aiter min max property staticmethod classmethod super",
        functools="partial wraps lru_cache cache cached_property",
        contextlib="contextmanager asynccontextmanager closing aclosing",
        asyncio="wait_for run",
        random="choice Random().choice SystemRandom().choice",
        secrets="choice",
        statistics="median median_low median_high mode multimode",
        dataclasses="field replace",
        collections="defaultdict",
    ),
    **_rows(Effect.SAME, typing="cast final override overload no_type_check runtime_checkable", abc="abstractmethod"),
    **_rows(
        Effect.SAME,
        typing_extensions="cast final override overload runtime_checkable",
        functools="wraps() total_ordering",
    ),
    **_rows(Effect.SAME, dataclasses="dataclass dataclass()", enum="unique"),
    **_rows(Effect.MUTATES, heapq="heappush heapify", bisect="insort insort_left insort_right"),
    **_rows(Effect.MUTATES, random="shuffle Random().shuffle SystemRandom().shuffle"),
    # These keep what they are given, or call it later.
    **_rows(Effect.UNKNOWN, os="register_at_fork", codecs="register register_error"),
    **_rows(Effect.UNKNOWN, logging="setLogRecordFactory LoggerAdapter"),
}

# Those of dataflow's own callables that make and run no pipeline. A person's answer is as free as a model's.
_OURS = {
    **dict.fromkeys(("context", "check", "draw", "spend"), Effect.READS),
    **dict.fromkeys(("flow", "metered"), Effect.SAME),
    "Args": Effect.PASSES,
    "resource": Effect.UNKNOWN,  # Where it is not seen to be dataflow's until names are resolved.
    **dict.fromkeys(("ask", "watch"), Effect.UNSEEN),
}
# A name in memory has the path of its file in it.
_OUR_NAME = re.compile(r"dataflow\.(?:\w+\.)*(\w+)")

# The methods of builtin containers, by what they do with their receiver and their arguments.
GROWING = frozenset("append appendleft add insert extend extendleft".split())
SHRINKING = frozenset("pop popleft popitem remove discard clear".split())
REORDERING = frozenset("sort reverse rotate move_to_end".split())
MUTATING = (GROWING | SHRINKING | REORDERING).union(
    "update setdefault subtract __setitem__ __delitem__ __iadd__ __imul__ __ior__ __init__".split(),
    "difference_update intersection_update symmetric_difference_update".split(),
)
TAKING = frozenset("get pop popleft setdefault __getitem__".split())  # They return an item, or their default.
READING = frozenset("get keys values items copy index count __getitem__ __len__ __contains__ __iter__".split())
READING |= frozenset(dir(str)) | frozenset(dir(frozenset)) | {"decode"}
READING -= {"__init__", "__setattr__", "__delattr__"}

CLOCKS = frozenset(
    [f"time.{name}{unit}" for name in ("time", "monotonic", "perf_counter") for unit in ("", "_ns")]
    + [f"datetime.datetime.{name}" for name in ("now", "utcnow", "today")]
    + [f"asyncio.{name}().time" for name in ("get_event_loop", "get_running_loop")]
    + ["timeit.default_timer", "anyio.current_time", "trio.current_time"]
)
# Base classes that call no method of a subclass but those with two underscores, and those marked by a decorator.
PASSIVE_BASES = ("builtins.", "typing.", "typing_extensions.", "abc.", "enum.", "pydantic.", "pydantic_settings.")
# Methods that functions which only read, such as `print`, `json.load` and `dict`, call on what they are handed.
PROTOCOL_METHODS = frozenset("write flush read readline keys close aclose".split())
EXITS = frozenset({"sys.exit", "os._exit", "os.abort", "builtins.exit", "builtins.quit"})
# Context managers that let every exception through.
_TRANSPARENT_MANAGERS = (
    *("builtins.open", "threading.", "asyncio.", "tempfile.", "io.", "pathlib.", "concurrent."),
    *("contextlib.closing", "contextlib.aclosing", "contextlib.nullcontext"),
)
# What these give comes from outside the program, as a model's answer does.
_OUTSIDE = (
    *("builtins.input", "builtins.open", "os.", "subprocess.", "socket.", "urllib.request.", "http.", "sys.stdin"),
    *("select.", "random.", "secrets.", "uuid.", "getpass.", "shutil.", "glob."),
)
_LEXICAL = tuple(f"os.path.{name}" for name in "dirname basename split splitext join normpath abspath relpath".split())
_ASKING_THE_DISK = ("exists", "is_file", "is_dir", "read", "stat", "open", "iterdir", "glob", "rglob", "st_")

_INSPECTING = ("inspect.", "typing.get_type_hints", "builtins.is", "builtins.callable", "builtins.hasattr")
_WRAPPING_MODULES = ("functools.", "contextlib.", "dataclasses.", "itertools.", "asyncio.get_")
_WRAPPING_RESULTS = ("functools.lru_cache()", "contextlib.contextmanager()", "contextlib.asynccontextmanager()")
# Containers of the standard library that hold nothing but text.
TEXT_TABLES = ("os.environ", "sys.argv", "sys.path", "string.")

RESULT_TYPES = {
    **{f"builtins.{name}": "int" for name in ("len", "ord", "hash", "id")},
    **{f"builtins.{name}": "bool" for name in ("isinstance", "issubclass", "hasattr", "callable", "any", "all")},
    **{f"builtins.{name}": "str" for name in ("repr", "chr", "format", "input", "ascii", "hex")},
    **dict.fromkeys(("builtins.sorted", "re.findall", "re.split", "os.listdir", "glob.glob", "shlex.split"), "list"),
    **dict.fromkeys(("re.sub", "json.dumps", "textwrap.dedent"), "str"),
}
TEXT_METHODS = {
    **dict.fromkeys("strip lstrip rstrip lower upper title casefold capitalize replace format join".split(), "str"),
    **dict.fromkeys("removeprefix removesuffix expandtabs zfill ljust rjust center".split(), "str"),
    **dict.fromkeys("split rsplit splitlines".split(), "list"),
    **dict.fromkeys("partition rpartition".split(), "tuple"),
    **dict.fromkeys("find rfind index rindex count".split(), "int"),
    **dict.fromkeys("startswith endswith isdigit isalpha isalnum isspace isupper islower".split(), "bool"),
}


@cache
def effect_of(name: str) -> Effect:
    """Return what calling something does, by its row or else by that of the module or class that has it."""
    if name in _EFFECTS:
        return _EFFECTS[name]
    module, _, rest = name.partition(".")
    if module == "dataflow":
        return _effect_of_ours(name)
    if not is_standard(name):
        return Effect.UNSEEN
    if module == "builtins" and rest.endswith(("Error", "Exception", "Warning", "Iteration", "Interrupt", "Exit")):
        return Effect.PASSES
    if name == "functools.lru_cache()":
        return Effect.PASSES
    owners = (module, name.rpartition(".")[0].removesuffix("()"), name.partition("()")[0])
    is_plain = not name.startswith(("builtins.bytearray", "builtins.type")) and not name.endswith("into")
    return Effect.READS if is_plain and any(_EFFECTS.get(o) is Effect.READS for o in owners) else Effect.UNKNOWN


def _effect_of_ours(name: str) -> Effect:
    first = _OUR_NAME.match(name)
    if first is None or (effect := _OURS.get(first[1], Effect.READS)) is Effect.READS:
        return Effect.READS if _OURS.get(name.rpartition(".")[2]) is Effect.READS else Effect.PIPELINE
    # What such a function gives is none of dataflow's.
    return effect if first[0] == name or effect is Effect.UNSEEN else Effect.UNKNOWN


def effect_on(name: str, position: int) -> Effect:
    """Return what a call does with one of its arguments, counted from 1."""
    return Effect.UNKNOWN if name in ("copy.deepcopy", "asyncio.sleep") and position > 1 else effect_of(name)


def may_keep_a_callable(name: str) -> bool:
    """Whether something that only reads data may yet keep a callable for later, as a decoder does its hook."""
    return (is_a_class(name) or "()." in name) and not name.startswith(("builtins.", "re."))


def is_a_class(name: str) -> bool:
    module, _, last = name.rpartition(".")
    is_builtin = module in ("builtins", "collections") and (last in IMMUTABLE or last in CONTAINERS)
    return is_builtin or last[:1].isupper()


def makes_its_result(name: str) -> bool:
    """Whether a call surely gives an object of the library's own, and none that the program made."""
    if name in ("builtins.sum", "copy.deepcopy", "dataclasses.replace", "functools.reduce"):
        return False
    if effect_of(name) in (Effect.READS, Effect.ITERATES, Effect.PIPELINE) or name in _WRAPPING_RESULTS:
        return True
    return "()" not in name and (is_a_class(name) or name.startswith(_WRAPPING_MODULES))


def may_hold_anything(name: str) -> bool:
    """Whether the attributes of one of the standard library's objects may be the program's, as a namespace's are."""
    maker, called, _ = name.partition("()")
    is_a_record = is_standard(name) and effect_of(maker) is not Effect.READS
    return bool(called) and is_a_record and maker.rpartition(".")[2] not in IMMUTABLE | CONTAINERS


def only_inspects(name: str) -> bool:
    """Whether a function never calls what it is handed."""
    return name.startswith(_INSPECTING) or (name.startswith("dataflow.") and effect_of(name) is Effect.READS)


def builds_a_pipeline(name: str) -> bool:
    return effect_of(name) is Effect.PIPELINE and not runs_a_pipeline(name)


def canonical(name: str) -> str:
    """Return the name that a program writes, given that of the C module behind it."""
    module, dot, rest = name.partition(".")
    if module.startswith("_") and is_standard(module[1:]):
        return f"{module[1:]}{dot}{rest}"
    return f"os.{rest}" if module in ("posix", "nt") else name


def langgraph_type(name: str) -> str:
    """Return `Command`, `Send` or `Overwrite` if a name is LangGraph's for one of those, and else nothing."""
    last = name.rpartition(".")[2]
    return last if name.startswith("langgraph.") and last in ("Command", "Send", "Overwrite") else ""


SETTING_GETTERS = {"get_config": "config", "ensure_config": "config", "get_runtime": "runtime"}


def setting_got_by(name: str) -> str | None:
    """Return the parameter of a node whose value a function of LangGraph's or LangChain's gives."""
    return SETTING_GETTERS.get(name.rpartition(".")[2]) if name.startswith("lang") else None


def runs_a_state_graph(name: str) -> bool:
    """Whether a name is that of a method of a graph which seen code has compiled."""
    return name.startswith("langgraph.") and ".compile()." in name


def runs_a_pipeline(name: str) -> bool:
    """Whether one of dataflow's callables runs a pipeline, and does not just build one."""
    return name.endswith(("()", "run", "stream", "resume", "_many", "pipeline", "__call__"))


def lets_exceptions_through(manager: str) -> bool:
    return manager.startswith(_TRANSPARENT_MANAGERS)


def is_outside(name: str) -> bool:
    """Whether a call's result is an outside answer."""
    if not is_standard(name):
        return effect_of(name) is not Effect.READS
    if name.startswith("pathlib."):
        return name.rpartition(".")[2].startswith(_ASKING_THE_DISK)
    return name.startswith(_OUTSIDE) and not name.startswith(_LEXICAL)
