"""Means, and exact quantiles of decimals. DuckDB's own interpolate in floats, and cut to the column's places."""

from collections.abc import Collection
from decimal import Decimal

from tod_dagster.engine.sql.exactness.binding import Binding
from tod_dagster.engine.sql.exactness.places import OF_LISTS, Place
from tod_dagster.engine.sql.exactness.types import Type
from tod_dagster.engine.sql.syntax import Tree, filled, folded
from tod_dagster.project.errors import TodError

_HALF = Decimal("0.5")
_MIDDLES = "[0.5, 0.500000000000001]"
"""The fractions of the two middle values, or twice the one. They cost no more time and memory than a median."""
_MOST_DIGITS = 38
_MEAN_DIGITS = 28
"""Those that leave room for the sum of ten billion rows, without its point."""


def refuse_cut(plan: Binding) -> None:
    if plan.cuts_decimals:
        raise TodError(
            "this form of quantile would cut its result to the places of its decimal, so that halfway between 1.5 and "
            "2.0 is 1.7. For an exact one, call median(x), mad(x) or quantile_cont(x, 0.9) in an aggregate node, and "
            "join its result. For a float, cast the values, as in x::DOUBLE."
        )


def make_exact(place: Place, types: Collection[Type]) -> bool:
    """Rewrite the call, if it is of a form that allows it. The result gains the places that it needs."""
    call = place.quantile
    assert call
    function = folded(call["function_name"])
    is_of_list, is_mad = function in OF_LISTS, function.endswith("mad")
    given = [inner for each in types for _, inner in each.members] if is_of_list else list(types)
    if [each.id for each in given] != ["DECIMAL"] or not (fractions := _fractions(call)):
        return False
    digits, scale, more = given[0].digits, given[0].scale, max(map(_places, fractions))
    if scale + more + is_mad > _MOST_DIGITS:
        return False
    result = f"DECIMAL({min(digits + more, _MOST_DIGITS)},{scale + more})"
    is_several = function == "quantile_cont" and _is_list(call["arguments"][-1]["expression"])
    if fractions == [_HALF] and not (is_several or is_of_list or is_mad):
        calls = {"#middles": _call(place, "quantile_disc", _MIDDLES)}
        sql = f'(list_sum("#middles") * 0.5)::{result}'
    elif call["class"] == "WINDOW":
        # It would copy its whole frame for each row.
        return False
    else:
        calls = {"#all": place.value if is_of_list else _call(place, "list")}
        values = 'list_filter("#all", lambda "#one": "#one" IS NOT NULL)'
        if is_mad:
            values, scale = _sorting(values, _deviations(scale)), scale + 1
        each = ", ".join(f"({_between(fraction, scale)})::{result}" for fraction in fractions)
        sql = _sorting(values, f"[{each}]" if is_several else each)
    exact = filled(sql, calls) | {"alias": call["alias"]}
    call.clear()
    call.update(exact)
    return True


def make_steady(place: Place, types: Collection[Type]) -> bool:
    """A mean as one division of whole numbers. DuckDB's own ends in another digit under another plan or processor."""
    call, (given, *others) = place.quantile, types or [Type("")]
    assert call
    if others or not given.digits or (given.scale and given.digits + given.scale > _MEAN_DIGITS):
        return False
    calls = {"#sum": _call(place, "sum"), "#count": _call(place, "count")}
    sql = f'(("#sum" * {10**given.scale})::HUGEINT::DOUBLE / ("#count"::DOUBLE * 1e{given.scale}))'
    steady = filled(sql if given.scale else '("#sum"::HUGEINT::DOUBLE / "#count"::DOUBLE)', calls) | {
        "alias": call["alias"]
    }
    call.clear()
    call.update(steady)
    return True


def _fractions(call: Tree) -> list[Decimal]:
    """How far up the sorted values each result lies. None where they are not written as numbers."""
    if folded(call["function_name"]) != "quantile_cont":
        return [_HALF]
    asked = call["arguments"][-1]["expression"]
    constants = [each["expression"] for each in asked["arguments"]] if _is_list(asked) else [asked]
    if any(each.get("literal", {}).get("kind") not in ("INTEGER", "NUMERIC") for each in constants):
        return []
    fractions = [Decimal(each["literal"]["text"]) for each in constants]
    fractions = [1 + each if each < 0 else each for each in fractions]
    if [order["type"] for order in call.get("order_bys", {}).get("orders", ())] == ["DESCENDING"]:
        fractions = [1 - each for each in fractions]
    return fractions


def _is_list(expression: Tree) -> bool:
    return expression.get("function_name") == "list_value"


def _sorting(values: str, result: str) -> str:
    """`result` calls the sorted values "#sorted". Without any it is NULL."""
    return f'list_transform([list_sort({values})], lambda "#sorted": CASE WHEN len("#sorted") > 0 THEN {result} END)[1]'


def _deviations(scale: int) -> str:
    """How far each sorted value lies from the median."""
    finer = f"DECIMAL({_MOST_DIGITS},{scale + 1})"
    each = f'list_transform("#sorted", lambda "#one": abs("#one"::{finer} - "#middle"))'
    return f'list_transform([({_between(_HALF, scale)})::{finer}], lambda "#middle": {each})[1]'


def _places(fraction: Decimal) -> int:
    return max(0, -int(fraction.normalize().as_tuple().exponent))


def _between(fraction: Decimal, scale: int) -> str:
    wide = f"DECIMAL({_MOST_DIGITS},{scale})"
    position = f'((len("#sorted") - 1) * {fraction.normalize():f})'
    low, high = (f'"#sorted"[{side}({position})::BIGINT + 1]::{wide}' for side in ("floor", "ceil"))
    return f"{low} + ({high} - {low}) * ({position} % 1)"


def _call(place: Place, function: str, *constants: str) -> Tree:
    """Another aggregate of the same rows: it keeps DISTINCT, FILTER and OVER."""
    assert place.quantile
    arguments = ", ".join(['"#"', *constants])
    other = filled(f"{function}({arguments})", {"#": place.value})
    named = ("alias", "function_name", "qualified_name", "arguments", "order_bys")
    return place.quantile | {key: other[key] for key in named if key in place.quantile}
