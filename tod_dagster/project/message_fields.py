"""Messages in JSON, where a string alone would lose their parts."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from inspect import get_annotations
from typing import Annotated, Any

from pydantic import Field, PlainSerializer, PlainValidator, TypeAdapter, WrapValidator, computed_field

from tod_dagster.project.messages import Message, Remedy, parts_of

Parts = list[str | Annotated[Remedy, Field(discriminator="kind")]]


def _as_it_is(value: object, validate: Callable[[object], str]) -> str:
    return value if isinstance(value, Message) else validate(value)


Said = Annotated[str, WrapValidator(_as_it_is)]
"""A message in a class `WithParts`. Pydantic's own `str` would copy the text alone."""

_BESIDE: dict[object, object] = {
    Said: Parts,
    Said | None: Parts | None,
    list[Said]: list[Parts],
    tuple[Said, ...]: list[Parts],
}


class WithParts:
    """In the API, each field that is `Said` has `NAME_parts` beside it.

    That is made from the field as it is sent, so whatever withholds a message withholds its parts.
    """

    __slots__ = ()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name, annotation in get_annotations(cls).items():
            if shape := _BESIDE.get(annotation):
                parts = property(lambda self, name=name: _parts_in(getattr(self, name)))  # type: ignore[misc]
                setattr(cls, f"{name}_parts", computed_field(return_type=shape, repr=False)(parts))


def _parts_in(value: Any) -> Any:
    if isinstance(value, str):
        return list(parts_of(value))
    return None if value is None else [_parts_in(each) for each in value]


def stored(message: str) -> str | list[Any]:
    """As JSON that `recalled` reads. Plain prose stays a string."""
    parts = parts_of(message)
    return message if all(isinstance(each, str) for each in parts) else _adapter().dump_python(list(parts), mode="json")


def recalled(kept: str | list[Any]) -> str:
    """A `ValueError` if it names a remedy that this release does not have."""
    return kept if isinstance(kept, str) else Message(*_adapter().validate_python(kept))


def stored_beside(*messages: str) -> list[Any]:
    """For where the texts themselves must stay plain: the parts of those that have a remedy."""
    return [kept for kept in map(stored, messages) if isinstance(kept, list)]


def recalled_from(beside: Iterable[Any], text: str) -> str:
    """`text` with its parts, if `stored_beside` was given it."""
    with suppress(ValueError):
        return next((each for each in map(recalled, beside) if each == text), text)
    return text


Stored = Annotated[str, PlainValidator(recalled), PlainSerializer(stored)]
"""A message in one of tod's own files."""


@cache
def _adapter() -> TypeAdapter[Parts]:
    return TypeAdapter(Parts)
