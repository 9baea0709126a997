"""The library's own errors. Each also derives from the builtin that a caller would expect."""

from collections.abc import Iterable


class DataflowError(Exception):
    """Base class of every error that dataflow raises itself."""


class PipelineTypeError(DataflowError, TypeError):
    """A part of a pipeline has the wrong type or signature."""


class PipelineValueError(DataflowError, ValueError):
    """A pipeline is put together in a way that cannot run."""


class RouteError(DataflowError, LookupError):
    """A route gave a key that has no target."""


class GraphError(DataflowError, ValueError):
    """A graph breaks one of its invariants."""


class MissingExtraError(DataflowError, ImportError):
    """A feature needs a library that is not installed."""


class SourceError(DataflowError):
    """A source file cannot be read."""


class SettingsError(DataflowError, ValueError):
    """The `[tool.dataflow]` table of a `pyproject.toml` is wrong."""


class RunError(DataflowError, RuntimeError):
    """A run cannot start or go on in the way that was asked."""


class AsyncError(RunError, TypeError):
    """A sync run met something async."""


class StepTimeoutError(DataflowError, TimeoutError):
    """An attempt of a `Step` took longer than its `timeout`."""


class StalledError(DataflowError, RuntimeError):
    """A loop of a flow keeps giving `watch` the same values."""


class LoopNameError(DataflowError, KeyError):
    """A name fits no loop, or several."""

    __str__ = Exception.__str__  # KeyError would put the message in quotes.


class ResumeError(DataflowError, ValueError):
    """A run cannot be resumed with this graph or these answers."""


class StoreError(DataflowError):
    """A store cannot be opened, read or written."""


class UnknownRunError(StoreError, LookupError):
    """The store has no run with this id."""


class RunExistsError(StoreError, ValueError):
    """The store has a run with this id already."""


class RunBusyError(StoreError):
    """The run has another owner."""


class StoreUnreachableError(StoreError, ConnectionError):
    """The store's server cannot be connected to, or the connection was lost."""


class CodecError(StoreError, TypeError):
    """A value cannot be stored, or a stored one cannot be rebuilt."""


class DrawError(DataflowError):
    """A diagram cannot be rendered or written."""


class DrawValueError(DrawError, ValueError):
    """A diagram is asked for in a format or of a target that there is none for."""


class NoGraphvizError(DrawError, RuntimeError):
    """An image is asked for, and Graphviz is not installed."""


def require_extra(module: str, extra: str, feature: str) -> None:
    """Import a module that only an extra installs, or say how to get it."""
    try:
        __import__(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{feature} needs the extra {extra!r} ({error}). Install it: pip install 'agent-dataflow[{extra}]'"
        ) from None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest of `known`, with a space before it; or nothing, if none is near."""
    from difflib import get_close_matches

    return "".join(f" Did you mean {near!r}?" for near in get_close_matches(word, list(known), 1))


_EXHAUSTED = "the code is too large or nested too deeply to follow"
_FAULTY = "it could not be checked, through a fault in dataflow"


def fault(error: Exception) -> str:
    """Say why a loop is `unknown` after a failure in its analysis."""
    if isinstance(error, DataflowError):
        return str(error)
    if isinstance(error, RecursionError | MemoryError):
        return _EXHAUSTED
    return f"{_FAULTY}: {error!r}"


def tells_of_a_fault(reason: str) -> bool:
    """Whether a reason has words of `fault` for a failure that may not happen again."""
    return _EXHAUSTED in reason or _FAULTY in reason
