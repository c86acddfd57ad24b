"""The base of every settings model, and validation errors in the user's words."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, GetJsonSchemaHandler, ValidationError

from tod_dagster.project.docstrings import attribute_docstring
from tod_dagster.project.errors import TodError, nearest
from tod_dagster.project.messages import Message, Place, joined

_SHAPES = dict.fromkeys(("tuple_type", "list_type"), "a list, as in [a, b]")
_SHAPES |= dict.fromkeys(("byte_size", "byte_size_unit"), "a size, as in 512MB or 2GB")
_SHAPES |= dict.fromkeys(("dict_type", "model_type"), "a mapping, as in {name: value}")


class Model(BaseModel):
    """Frozen settings that refuse unknown names."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, hide_input_in_errors=True)

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        """A setting's docstring is its description. `use_attribute_docstrings` would parse sources at each start."""
        schema = handler(core_schema)
        settings = handler.resolve_ref_schema(schema).get("properties", {})
        for name, field in cls.model_fields.items():
            setting = settings.get(field.alias or name)
            if setting is not None and (text := field.description or attribute_docstring(cls, name)):
                setting["description"] = text
        return schema


M = TypeVar("M", bound=Model)


def validated(model: type[M], values: object, where: str) -> M:
    """`values` as a model, or an error that starts with `where` and names each wrong setting."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        faults = joined(_placed(worded(model, each), each["loc"]) for each in causes(error))
        raise TodError(f"{where}: ", faults) from None


def _placed(message: str, path: Sequence[object]) -> str:
    """A file's lists count from 0 and a form's from 1, so a place in one is left for each to word."""
    setting = ".".join(map(str, path))
    is_in_a_list = message.startswith(setting) and any(isinstance(each, int) for each in path)
    return Message(Place(setting=setting), message[len(setting) :]) if is_in_a_list else message


def causes(error: ValidationError) -> Sequence[Mapping[str, Any]]:
    """Its errors, without those that only follow from another, as from a value that YAML cut in pieces."""
    errors = error.errors()
    # A list has too few items when its one item is wrong.
    around = {each["loc"][:depth] for each in errors for depth in range(len(each["loc"]))}
    own = [each for each in errors if not (each["type"] == "too_short" and each["loc"] in around)]
    return [each for each in own if _is_cut_off(each)] or own


def _is_cut_off(error: Mapping[str, Any]) -> bool:
    """To YAML, {price: DECIMAL(10,2)} has the second key `2)`, with no value."""
    key = str(error["loc"][-1]) if error["loc"] else ""
    return error["input"] is None and key.count(")") > key.count("(")


def worded(model: type[Model], error: Mapping[str, Any]) -> str:
    """One of pydantic's errors, as a sentence that starts with its setting."""
    setting = ".".join(str(part) for part in error["loc"])
    if _is_cut_off(error):
        return f'{setting}: inside {{ }}, a comma ends a value. Put the whole value in quotes, as in "DECIMAL(10,2)".'
    if error["type"] == "extra_forbidden":
        known = [field.alias or name for name, field in model.model_fields.items()] if len(error["loc"]) == 1 else []
        hint = nearest(setting, known) or (f" The settings are {', '.join(known)}." if known else "")
        return f"{setting} is not a setting.{hint}"
    if error["type"] == "missing":
        return f"{setting} is missing."
    if error["type"] in ("int_parsing", "int_type"):
        return f"{setting}: write a whole number{', or remove it' if error['input'] in ('', None) else ''}."
    if error["type"] == "too_short":
        return f"{setting}: give at least {error['ctx']['min_length']}."
    if error["type"] in _SHAPES:
        return f"{setting}: write {_SHAPES[error['type']]}." if setting else f"Write {_SHAPES[error['type']]}."
    message = str(error["ctx"]["error"] if error["type"] == "value_error" else error["msg"])
    message = message[: len(message.rstrip("."))]
    message += "" if message.endswith("?") else "."
    return Message(f"{setting}: ", message) if setting else message
