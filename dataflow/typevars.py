"""The type variables of the public classes. Their defaults keep a bare `Run` or `Step` valid under `--strict`."""

import typing
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from typing_extensions import TypeVar  # Every checker has its stub, whether or not it is installed.
else:

    def TypeVar(name, *, default, **variance):
        """Drop the default, which `typing` takes only from Python 3.13 on."""
        return typing.TypeVar(name, **variance)


# With the bound, pyright lets a lambda do anything with a parameter whose type nothing has settled.
In = TypeVar("In", bound=Any, contravariant=True, default=Any)
Out = TypeVar("Out", bound=Any, covariant=True, default=In)
State = TypeVar("State", default=Any)
Value = TypeVar("Value", covariant=True, default=Any)
