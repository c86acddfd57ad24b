"""Which elements are the rows."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from tod_dagster.layouts.xml.document import Document, Malformed
from tod_dagster.project.errors import TodError, listed
from tod_dagster.project.messages import Setting

ROW_TAG = "row"
"""What tod writes. In any case of letters, it is also spark-xml's and many databases' default."""

_SURVEYED = 512 * 1024
_MANY = 100


@dataclass
class _Place:
    """All the elements at one path."""

    path: tuple[str, ...] = ()
    children: dict[str, "_Place"] = field(default_factory=dict)
    count: int = 0
    weight: int = 0
    """The elements and attributes in them, they included."""
    has_text: bool = False

    @property
    def structured(self) -> bool:
        return self.weight > self.count

    def below(self) -> list["_Place"]:
        return [place for child in self.children.values() for place in (child, *child.below())]

    def tags(self) -> list[str]:
        """That of each place, from this one down."""
        return [*self.path[-1:], *(place.path[-1] for place in self.below())]


def detected_row_tag(document: Document, max_depth: int) -> str:
    top = _surveyed(document, max_depth)
    roots, every = list(top.children.values()), Counter(top.tags())
    if not roots or (top.weight == 1 and not roots[0].has_text):
        return ROW_TAG
    inner = list(roots[0].children.values())
    if len(roots) == len(inner) == roots[0].count == 1 and inner[0].path[-1].casefold() == ROW_TAG:
        return _spelled(inner[0], every)
    series = _series(top)
    largest = max((place.weight for place in series), default=0)
    rivals = [place for place in series if 4 * place.weight >= largest]
    # A list inside a lone row is no reason to pass over the rest of that row.
    if 2 * sum(place.weight for place in series) <= top.weight - len(rivals[0].path if rivals else ()):
        rivals = [_lone_row(top)]
    tags = [_spelled(place, every) for place in rivals]
    if len(tags) > 1:
        raise TodError(
            f"{document.name} holds several kinds of rows: {listed(tags)}. Set ", Setting("row_tag"), " to one of them."
        )
    return tags[0]


def possible_row_tags(document: Document, max_depth: int) -> dict[str, int]:
    """The elements that repeat or hold others, the commonest first, with their counts."""
    top = _surveyed(document, max_depth)
    every, pairs = Counter(top.tags()), ((up, place) for up in (top, *top.below()) for place in up.children.values())
    found = [place for parent, place in pairs if place.structured or place.count > parent.count]
    return {_spelled(place, every): place.count for place in sorted(found, key=lambda place: -place.count)[:_MANY]}


def _surveyed(document: Document, max_depth: int) -> _Place:
    top = _Place(count=1)
    places = [top]

    def start(name: str, attributes: dict[str, str]) -> None:
        document.kept = document.offset
        document.texts.clear()
        parent = places[-1]
        place = parent.children.get(name) or parent.children.setdefault(name, _Place((*parent.path, name)))
        place.count += 1
        places.append(place)
        weight = 1 + sum(not key.startswith(("xmlns", "xsi:")) for key in attributes)
        for each in places:
            each.weight += weight
        if len(places) > 2 * max_depth + 2:
            raise document.error(f"elements nest more than {max_depth} levels deep. Raise max_depth if that is right.")

    def end(name: str) -> None:
        places.pop().has_text |= bool("".join(document.texts).strip())
        document.texts.clear()

    # The reader reports a fault, or passes it as its mode says.
    with suppress(Malformed):
        for _ in document.parse(start, end):
            # A long header must not pass for the rows, and many rows need not all be seen.
            if document.kept > (_SURVEYED if _series(top) else 16 * _SURVEYED):
                break
    return top


def _series(parent: _Place) -> list[_Place]:
    """The outermost elements that repeat, and are many or hold more than text."""
    found = []
    for child in parent.children.values():
        if child.count == 1:
            found += _series(child)
        elif child.structured or child.count > _MANY:
            found.append(child)
    return found


def _lone_row(top: _Place) -> _Place:
    """The root, unless it only wraps one structure or a list of plain values."""
    place = max(top.children.values(), key=lambda child: child.weight)
    while len(place.children) == 1:
        (child,) = place.children.values()
        if place.has_text or not (child.count > 1 or (child.structured and len(place.path) == 1)):
            break
        place = child
    return place


def _spelled(place: _Place, every: Counter[str]) -> str:
    """The bare tag, unless it also names elements outside the rows."""
    tag = place.path[-1]
    return "/" + "/".join(place.path) if every[tag] > place.tags().count(tag) else tag
