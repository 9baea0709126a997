"""The library's own errors. Each also derives from the builtin that a caller would expect."""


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


class SourceError(DataflowError):
    """A source file cannot be read."""
