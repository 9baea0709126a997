"""Fit the stored attributes of a dataclass or a pydantic model to its class, which may have gained fields since.

A new field gets its default, and one with no default is refused. An instance may lack a required field when it is
stored, as one from `model_construct` can: it then names those under `UNSET`, and comes back without them.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from functools import partial
from types import MemberDescriptorType
from typing import Any

from dataflow.errors import CodecError
from dataflow.store.values.classes import class_name
from dataflow.store.values.libraries import LENIENT, is_model, package_of

UNSET = "__unset__"

Attributes = dict[str, Any]
# A default may depend on the other attributes. A required field has none.
Default = Callable[[Attributes], Any] | None


class Fields:
    """The fields of one class."""

    def __init__(self, cls: Any) -> None:
        self._cls = cls
        self._is_model = is_model(cls)
        self._defaults = _model_defaults(cls.model_fields) if self._is_model else _dataclass_defaults(cls)
        self.required = frozenset(name for name, default in self._defaults.items() if default is None)

    def complete(self, stored: Attributes) -> Attributes:
        """Return the attributes that an instance has today, or raise `CodecError`."""
        unset = stored.pop(UNSET, "").split()
        if self._is_model:
            self._fit_model(stored)
        gained = [name for name in self._defaults if name not in stored and name not in unset]
        missing = [name for name in gained if name in self.required]
        if missing and package_of(self._cls) not in LENIENT:
            raise CodecError(
                f"the run holds a {class_name(self._cls)} that lacks {', '.join(map(repr, missing))}, which the class "
                "now requires. Resume with the class as it was, or give each new field a default."
            )
        for name in gained:
            default = self._defaults[name]
            stored[name] = None if default is None else default(stored)
        return stored

    def _fit_model(self, stored: Attributes) -> None:
        """Move an extra that has become a field, and add what a model keeps beside its fields."""
        extra = stored.get("__pydantic_extra__")
        if extra:
            stored.update({name: extra.pop(name) for name in self._defaults if name in extra and name not in stored})
        elif extra is None and self._cls.model_config.get("extra") == "allow":
            stored["__pydantic_extra__"] = {}
        if self._cls.__private_attributes__ and package_of(self._cls) not in LENIENT:
            private = stored["__pydantic_private__"] = stored.get("__pydantic_private__") or {}
            for name, attribute in self._cls.__private_attributes__.items():
                has_default = attribute.default_factory or type(attribute.default).__name__ != "PydanticUndefinedType"
                if name not in private and has_default:
                    private[name] = _pydantic_default(attribute, stored)


def _pydantic_default(info: Any, stored: Attributes) -> Any:
    if info.default_factory is None:
        return info.get_default()
    takes_data = getattr(info, "default_factory_takes_validated_data", False)
    return info.default_factory(stored) if takes_data else info.default_factory()


def _model_defaults(infos: dict[str, Any]) -> dict[str, Default]:
    return {name: None if info.is_required() else partial(_pydantic_default, info) for name, info in infos.items()}


def _dataclass_defaults(cls: Any) -> dict[str, Default]:
    if not dataclasses.is_dataclass(cls):
        return {}
    defaults: dict[str, Default] = {}
    # In a pydantic dataclass, `= Field(...)` is not itself the default.
    described = _model_defaults(getattr(cls, "__pydantic_fields__", {}))
    for field in dataclasses.fields(cls):
        if field.name in described and type(field.default).__name__ == "FieldInfo":
            defaults[field.name] = described[field.name]
        elif field.default_factory is not dataclasses.MISSING:
            defaults[field.name] = partial(_made, field.default_factory)
        elif hasattr(cls, field.name) and not isinstance(getattr(cls, field.name), MemberDescriptorType):
            continue  # The class itself has the default, or a property.
        elif field.default is not dataclasses.MISSING:
            defaults[field.name] = partial(_given, field.default)
        elif field.init or hasattr(cls, "__post_init__") or not _has_made_init(cls):
            defaults[field.name] = None  # Otherwise a new instance lacks it too.
    return defaults


def _has_made_init(cls: Any) -> bool:
    """Return whether `__init__` is the one that `dataclass` wrote, which comes from no file."""
    code = getattr(cls.__init__, "__code__", None)
    return code is not None and code.co_filename == "<string>"


def _made(factory: Callable[[], Any], stored: Attributes) -> Any:
    return factory()


def _given(default: Any, stored: Attributes) -> Any:
    return default
