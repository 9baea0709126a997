"""What a `for` can go through."""

from __future__ import annotations

from dataflow.analysis.encode.arithmetic import length
from dataflow.analysis.encode.comparisons import equal
from dataflow.analysis.encode.frames import Site
from dataflow.analysis.encode.iteration import as_stream
from dataflow.analysis.encode.models.table import FUNCTIONS, METHODS, Call, models
from dataflow.analysis.encode.numbers import check, is_infinite, may_be_a_number
from dataflow.analysis.encode.values import (
    Const,
    Items,
    Number,
    Stream,
    Value,
    amount,
    from_term,
    is_only,
    tag,
    unknown,
)
from dataflow.analysis.facts import library
from dataflow.analysis.ir import Op
from dataflow.analysis.ir.chains import users
from dataflow.analysis.logic.relation import NONE_TAG, Role
from dataflow.analysis.logic.terms import (
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Sort,
    Term,
    add,
    and_,
    boolean,
    eq,
    ite,
    lt,
    not_,
    or_,
    scale,
    sub,
)


@models(FUNCTIONS, "builtins.range", "tqdm.trange", "tqdm.auto.trange")
def _range(c: Call) -> Value | None:
    if not 1 <= c.count <= 3:
        return None
    numbers = [amount(value) for value in c.args]
    start, stop, step = (ZERO, numbers[0], ONE) if c.count == 1 else (*numbers, ONE)[:3]
    c.e.operands.append(c.site)
    if step.op != "const" or not step.data:
        count = unknown("", Sort.INT, Role.WIDENED, c.site)
        return Stream(
            lambda done, _: lt(done, count), lambda done, site: Number(unknown("", Sort.INT, Role.WIDENED, site))
        )

    def item(done: Term) -> Term:
        return add(start, scale(done, step.data))

    size = ite(lt(start, stop), sub(stop, start), ZERO) if step is ONE else None
    return Stream(
        lambda done, _: lt(item(done), stop) if step.data > 0 else lt(stop, item(done)),
        lambda done, _: from_term(item(done)),
        None,
        size,
    )


@models(FUNCTIONS, "itertools.count")
def _count(c: Call) -> Value | None:
    parts = {**dict(zip(("start", "step"), c.given.positional, strict=False)), **c.given.keywords}
    start, step = (parts[name]() if name in parts else Const(default) for name, default in (("start", 0), ("step", 1)))
    is_linear = (
        type(step) is Const
        and type(step.value) is int
        and may_be_a_number(check(c.e, start))
        and is_infinite(start) is FALSE
    )

    def item(done: Term, site: Site) -> Value:
        return from_term(add(amount(start), scale(done, amount(step).data))) if is_linear else c.e.widened(site)

    return Stream(lambda done, _: TRUE, item, c.site.instruction)


@models(FUNCTIONS, "builtins.enumerate")
def _enumerate(c: Call) -> Value | None:
    inner = _inner(c, 0) if c.count else None
    first = c.given.keywords.get("start") or (c.given.positional[1] if c.count > 1 else None)
    if inner is None:
        return None

    def item(done: Term, site: Site) -> Value:
        return Items([lambda: from_term(add(amount(first()), done) if first else done), lambda: inner.item(done, site)])

    return Stream(inner.has_more, item, c.site.instruction)


def _inner(c: Call, index: int) -> Stream | None:
    source = c.site.instruction.args[1 + index] if c.site.instruction.data[index : index + 1] == ("",) else None
    return as_stream(c.e, c.arg(index), source) if source else None


@models(FUNCTIONS, "builtins.zip")
def _zip(c: Call) -> Value | None:
    inner = [stream for index in range(c.count) if (stream := _inner(c, index))]
    if len(inner) < max(1, c.count):
        return None
    return Stream(
        lambda done, site: and_(*(one.has_more(done, site) for one in inner)),
        lambda done, site: Items([lambda one=one: one.item(done, site) for one in inner]),
        c.site.instruction,
    )


@models(FUNCTIONS, "itertools.islice")
def _islice(c: Call) -> Value | None:
    inner = _inner(c, 0) if c.takes(2, 2) else None
    if inner is None:
        return None
    stop = c.arg(1)
    return Stream(
        lambda done, site: and_(inner.has_more(done, site), or_(eq(tag(stop), NONE_TAG), lt(done, amount(stop)))),
        inner.item,
        c.site.instruction,
    )


@models(FUNCTIONS, "builtins.reversed")
def _reversed(c: Call) -> Value | None:
    if not c.takes(1, 1) or not (is_only(c.arg(0), "list", "tuple", "str") or getattr(c.arg(0), "length", None)):
        return None
    count = length(c.e, c.arg(0), c.site)
    return Stream(
        lambda done, site: and_(lt(done, count), or_(boolean(type(c.arg(0)) is Stream), c.e.flag(site))),
        lambda _, site: c.e.widened(site),
        c.site.instruction,
    )


@models(FUNCTIONS, "tqdm.tqdm", "tqdm.auto.tqdm", "tqdm.notebook.tqdm", "rich.progress.track")
def _progress(c: Call) -> Value | None:
    inner = _inner(c, 0) if c.count else None
    return inner and Stream(inner.has_more, inner.item, c.site.instruction)


@models(FUNCTIONS, "builtins.iter")
def _iter(c: Call) -> Value | None:
    e = c.e
    if c.takes(1, 1):
        return _progress(c)
    if not c.takes(2, 2):
        return None
    source = c.site.instruction.args[1]

    def item(done: Term, site: Site) -> Value:
        def make() -> Value:
            targets = e.program.calls.of_callee(source)
            is_answer = any(map(library.is_outside, targets.externals)) or bool(
                targets.method and targets.method not in library.READING | library.MUTATING
            )
            return e.result(site) or e.symbol(
                Role.OUTSIDE if is_answer and not targets.functions else Role.WIDENED, site, site.instruction
            )

        return e.once(("called", site), make)

    return Stream(
        lambda done, site: not_(equal(e, item(done, site), c.arg(1), site)), item, c.site.instruction, None, c.arg(0)
    )


@models(METHODS, "keys", "values", "items")
def _view(c: Call) -> Value | None:
    is_walked = all(user.op is Op.PRIM and user.data == "iter" for user in users(c.site.instruction))
    inner = (
        as_stream(c.e, c.arg(0), c.site.instruction.args[0].args[0])
        if c.takes(1, 1) and is_walked and is_only(c.arg(0), "dict")
        else None
    )
    return inner and Stream(inner.has_more, inner.item, c.site.instruction)
