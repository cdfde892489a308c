"""Java's regular expressions, as Spark reads them, in the syntax of Rust's, which Sail reads."""

import re
from dataclasses import dataclass, field

from sluice.lakehouse.sql.types import Unsupported

_CLASSES = {"d": "0-9", "w": "0-9A-Za-z_", "s": r" \t\n\x0B\f\r"}
_POSIX = {"Alpha": "A-Za-z", "Digit": "0-9", "Alnum": "0-9A-Za-z", "Upper": "A-Z", "Lower": "a-z"}
_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f"}
_LINE_ENDS = r"\n\r\x{85}\x{2028}\x{2029}"
_ESCAPE = r"\\(?:[pP]\{\w+\}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|.)"
_REPEAT = r"(?:[*+?]|\{\d+(?:,\d*)?\})[?+]?"
_TOKEN = re.compile(rf"{_ESCAPE}|\[\^?\]?(?:\\.|[^\]])*\]|\(\?<[A-Za-z]\w*>|\(\?\w*.|{_REPEAT}|.", re.DOTALL)
_MEMBER = re.compile(rf"({_ESCAPE}|.)(?:-({_ESCAPE}|.))?", re.DOTALL)


@dataclass(frozen=True)
class Pattern:
    text: str
    groups: int
    line_ends: tuple[int, ...]  # the groups that `$` adds. They take the last line break, which Java's leaves
    may_be_empty: bool


@dataclass
class _Group:
    flags: str
    may_be_empty: bool = False  # by an earlier alternative
    parts: list[bool] = field(default_factory=list)  # whether each part of the present one may be

    @property
    def matches_nothing(self) -> bool:
        return self.may_be_empty or all(self.parts)


def translated(java: str) -> Pattern:
    parts: list[str] = []
    stack, tokens = [_Group("")], _TOKEN.findall(java)
    for index, token in enumerate(tokens):
        group = stack[-1]
        if flags := re.fullmatch(r"\(\?([is]+)\)", token):
            group.flags, token = group.flags + flags[1], ""
        elif opening := re.fullmatch(r"\((?:\?([is]*):|\?<\w+>)?", token):
            stack.append(_Group(group.flags + (opening[1] or "")))
            token = "(" if opening[1] is None else "(?:"
        elif token == ")" and len(stack) > 1:
            stack.pop()
            stack[-1].parts.append(group.matches_nothing)
        elif token == "|":
            group.may_be_empty, group.parts = group.matches_nothing, []
        elif re.fullmatch(_REPEAT, token) and group.parts and not (len(token) > 1 and token.endswith("+")):
            group.parts[-1] |= bool(re.match(r"[*?]|\{0+\b", token))
        elif token in ("$", r"\Z"):
            token = _line_end(_following(tokens[index + 1 :]), index)
        elif token in ("^", r"\A", r"\z"):
            group.parts.append(True)
        elif token == r"\b":
            raise Unsupported(r"\b in a pattern, which changed its meaning in Java 19 ((^|\W) may serve)")
        else:
            group.parts.append(False)
            token = "(?s:.)" if token == "." and "s" in group.flags else _one_character(token, "i" in group.flags)
        parts.append(token)
    if len(stack) > 1:
        raise Unsupported("an unclosed group in a pattern")
    opened = [part for part in parts if part == "(" or part.startswith("(?P<")]
    line_ends = tuple(number for number, part in enumerate(opened, 1) if part != "(")
    return Pattern("".join(parts), opened.count("("), line_ends, stack[0].matches_nothing)


def _line_end(following: list[str], number: int) -> str:
    if following == [r"\z"]:
        return ""
    if "".join(following) not in ("", r"(?s:.*)\z"):
        raise Unsupported("$ in the middle of a pattern")
    return rf"(?P<end{number}>(?:\r\n|[{_LINE_ENDS}])?)\z"


def _following(tokens: list[str]) -> list[str]:
    """What must still match, without the other alternatives of the groups that are open."""
    depth, skipped, found = 0, False, []
    for token in tokens:
        if token == ")" and not depth:
            skipped = False
        elif token == "|" and not depth:
            skipped = True
        else:
            depth += token.startswith("(") - (token == ")")
            found += [] if skipped else [token]
    return found


def _one_character(token: str, ignores_case: bool) -> str:
    if token == ".":
        return f"[^{_LINE_ENDS}]"
    if len(token) > 2 and token[0] == "[" and not re.search(r"(?<!\\)\[|&&", token[1:]):
        negation = "^" if token[1] == "^" else ""
        members = _MEMBER.findall(token[1 + len(negation) : -1])
        return f"[{negation}{''.join(_members(first, last, ignores_case) for first, last in members)}]"
    if token[0] in "[(){*+?$":
        raise Unsupported(f"{token} in a pattern")
    return f"[{_members(token, '', ignores_case)}]"


def _members(first: str, last: str, ignores_case: bool) -> str:
    if len(first) > 1 and (named := _class(first, ignores_case)):
        return named + (_members("-", "", False) + _members(last, "", ignores_case) if last else "")
    low, high = _character(first), _character(last or first)
    spans = [(low, high)]
    # Java's (?i) knows ASCII only.
    for start, end in ((65, 90), (97, 122)) if ignores_case else ():
        if max(low, start) <= min(high, end):
            spans.append((max(low, start) ^ 32, min(high, end) ^ 32))
    return "".join(rf"\x{{{start:x}}}" + (rf"-\x{{{end:x}}}" if end != start else "") for start, end in spans)


def _class(escape: str, ignores_case: bool) -> str | None:
    letter, name = escape[1], escape[3:-1]
    members = _CLASSES.get(letter.lower())
    if letter in "pP" and not ignores_case:
        members = _POSIX.get(name) or (rf"\p{{{name}}}" if re.fullmatch("[LMNPSZ][a-z]?", name) else None)
    return members and (f"[^{members}]" if letter.isupper() else members)


def _character(token: str) -> int:
    if len(token) > 2 and token[1] in "xu":
        return int(token[2:], 16)
    if len(token) > 1 and token[1].isalnum() and token[1:] not in _CONTROLS:
        raise Unsupported(f"{token} in a pattern")
    return ord(_CONTROLS.get(token[1:], token[-1]))


def replacement(java: str, pattern: Pattern) -> str:
    def change(part: re.Match[str]) -> str:
        if part[1] and int(part[1]) <= pattern.groups and not any(end <= int(part[1]) for end in pattern.line_ends):
            return f"${{{part[1]}}}"
        if part[2] and part[2] != "\\":
            return part[2].replace("$", "$$")
        raise Unsupported(f"{part[0]} in a replacement")

    kept = "".join(f"${{{number}}}" for number in pattern.line_ends)
    return re.sub(r"\$(\d+)|\\(.)|[$\\]", change, java, flags=re.DOTALL) + kept


def from_like(like: str, escape: str) -> str:
    parts = []
    for token in re.findall(f"{re.escape(escape)}.?|.", like, re.DOTALL):
        if token[0] == escape and token[1:] not in ("_", "%", escape):
            raise Unsupported(f"{token} in a pattern")
        wildcard = {"%": ".*", "_": "."}.get(token)
        parts.append(wildcard or rf"\x{{{ord(token[-1]):x}}}")
    return rf"(?s)\A{''.join(parts)}\z"
