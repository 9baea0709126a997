"""The types of operators, guards and bodies.

Constructors have up to three kinds of overload, in this order:

1. Operators that take anything, such as lambdas, say nothing of the state, and give `Any`.
2. Typed ones are followed.
3. What is legal and cannot be followed gives `Any`. A checker sees no order in a list, nor what a guard has narrowed.

The first and the last are closed to a class whose types are written out, as in `Step[State](...)`. They ask that `In`
be the type of an argument's `__code__` or `__reduce__()`, which holds only while a checker is free to choose `In`.
"""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Never, Protocol, TypeAlias, TypeVar, overload

from dataflow.typevars import In, Out

# Bound for the same reason as `In`.
A = TypeVar("A", bound=Any)
B = TypeVar("B", bound=Any)
_Item = TypeVar("_Item", covariant=True)
_Free = TypeVar("_Free", covariant=True)

if TYPE_CHECKING:
    # Only if the union is recursive does mypy take `B` from inside a coroutine.
    MaybeAwaitable: TypeAlias = Awaitable["MaybeAwaitable[B]"] | B
else:
    MaybeAwaitable = Awaitable[B] | B


class Untyped(Protocol[_Free]):
    """An operator that takes anything. Being overloaded, it lends a lambda's parameter no type."""

    @overload
    def __call__(self, x: None, /) -> _Free: ...
    @overload
    def __call__(self, x: object, /) -> _Free: ...
    @property
    def __code__(self) -> _Free: ...


class Unchecked(Protocol[_Free]):
    """Any operator."""

    def __call__(self, x: Any, /) -> Any: ...
    def __reduce__(self) -> _Free: ...  # type: ignore[override]


class UncheckedList(Protocol[_Item, _Free]):
    """Any list or tuple. A protocol cannot be a `Sequence`, hence the `type: ignore` on constructors that take one."""

    def __iter__(self) -> Iterator[_Item]: ...
    def __getitem__(self, index: int, /) -> _Item: ...
    def __reduce__(self) -> _Free: ...  # type: ignore[override]


Operator: TypeAlias = Callable[[A], MaybeAwaitable[B]]

MYPY = False  # True for mypy alone, which would let what is not callable pass for the protocol.
if not MYPY:

    class Listed(Protocol[In, Out]):
        """An operator in a list. Being overloaded, it lends a lambda none of its neighbours' types."""

        @overload
        def __call__(self, x: Never, /) -> object: ...
        @overload
        def __call__(self, x: In, /) -> MaybeAwaitable[Out]: ...

else:
    Listed = Operator[A, B]

Predicate: TypeAlias = Callable[[A], object]
Condition: TypeAlias = Callable[[int, A], object]
Body: TypeAlias = Operator[A, B] | Sequence[Listed[B, B]]
UntypedBody: TypeAlias = Untyped[A] | Sequence[Untyped[A]]
AnyOperator: TypeAlias = Callable[[Any], Any]
AnyBody: TypeAlias = AnyOperator | Sequence[AnyOperator]
UncheckedBody: TypeAlias = Unchecked[A] | UncheckedList[AnyOperator, A]
# mypy types a literal before it has seen the other arguments. If these were held to an operator's parameter, it would
# refuse `{"n": 0}` for a TypedDict and `[1]` for a `list[float]`.
UncheckedInput: TypeAlias = dict[Any, Any] | list[Any] | None
