"""RE2's regular expressions in the plain syntax that POSIX and Perl share. Only whether they match is kept."""

import re
from collections.abc import Iterator

from tod_dagster.engine.algebra.tree import Unlisted

SPACES = " \u00a0\u1680" + "".join(map(chr, range(0x2000, 0x200B))) + "\u202f\u205f\u3000"
"""Unicode's category Zs."""

# Other engines take in more of Unicode for these, or go by the locale.
_CLASSES = {"d": "0-9", "w": "0-9A-Za-z_", "s": "\t\n\f\r ", "pZ": f"{SPACES}\u2028\u2029"}
_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f"}
_FOLDS = {"k": "\u212a", "s": "\u017f"}
_ESCAPE = r"\\(?:pZ|[dwsDWStnrf]|[!-/:-@\[-`{-~])"
_ITEM = rf"{_ESCAPE}|[^\\\[\]]"
_TOKEN = re.compile(
    rf"(?P<set>\[\^?(?:{_ITEM})+\])|(?P<open>\((?:\?:|(?!\?)))|(?P<times>(?:[*+?]|\{{\d\d?(?:,\d?\d?)?\}})\??)"
    rf"|(?P<bare>[|)^$])|(?P<dot>\.)|(?P<one>{_ESCAPE}|[^\\\[\]{{}}(])",
    re.S,
)
_IN_SET = re.compile(rf"({_ITEM})(?:-({_ITEM}))?", re.S)


def plain_pattern(pattern: str) -> str:
    """It may raise `Unlisted`."""
    is_blind, text = pattern.startswith("(?i)"), pattern.removeprefix("(?i)")
    tokens = list(_TOKEN.finditer(text))
    if "".join(each[0] for each in tokens) != text or (is_blind and not text.isascii()):
        raise _unlisted()
    return "".join(_pieces(tokens, is_blind))


def _pieces(tokens: list[re.Match[str]], is_blind: bool) -> Iterator[str]:
    may_repeat = False
    for token in tokens:
        text, kind = token[0], token.lastgroup
        if kind == "times":
            if not may_repeat:
                raise _unlisted()
            yield text[:-1] if text[1:].endswith("?") else text
        elif kind == "set":
            is_negated = text[1] == "^" and len(text) > 3
            ranges = _IN_SET.findall(text[1 + is_negated : -1])
            yield f"[{'^' * is_negated}{''.join(_range(first, last, is_blind) for first, last in ranges)}]"
        elif kind == "one":
            is_negated = text in (r"\D", r"\W", r"\S")
            own = _range(text.lower() if is_negated else text, "", is_blind)
            yield own if len(own.removeprefix("\\")) == 1 else f"[{'^' * is_negated}{own}]"
        else:
            yield {"open": "(", "dot": "[^\n]"}.get(str(kind), text)
        may_repeat = kind in ("set", "one", "dot") or text == ")"


def _range(first: str, last: str, is_blind: bool) -> str:
    """As it stands between brackets."""
    if first[1:] in _CLASSES and not last:
        return _CLASSES[first[1:]] + "".join(_FOLDS.values()) * (is_blind and first == r"\w")
    low, high = _character(first), _character(last or first)
    letters = [each for each in map(chr, range(ord(low), min(ord(high), 127) + 1)) if is_blind and each.isalpha()]
    others = "".join(each.swapcase() + _FOLDS.get(each.lower(), "") for each in letters)
    return _escaped(low) + (f"-{_escaped(high)}" if last else "") + others


def _character(item: str) -> str:
    if len(item) > 1 and item[1].isalpha() and item[1] not in _CONTROLS:
        raise _unlisted()
    return _CONTROLS.get(item[1:], item[-1])


def _escaped(character: str) -> str:
    return f"\\{character}" if character in "\\[](){}.*+?|^$-" else character


def _unlisted() -> Unlisted:
    return Unlisted("this regular expression could match other text there")
