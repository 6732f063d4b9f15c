"""Messages are written with flags; this spells them with keywords for those who called Python."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

_FLAG = r"(?<![^\s(`])(?:--[A-Za-z][\w-]*|-o(?![\w-]))"
# In running text, a value is told from the next word of the sentence by not being a plain word.
_VALUE = r"(?=[^\s;]*(?:[\dA-Z]|[,.:]\w))[^\s;()`-][^\s;()`]*?(?=[,.:]?(?:[\s;)]|$))"
_POINTS = r"(?:[-\d.XY]+,[-\d.XY]+ )+[-\d.XY]+,[-\d.XY]*[\dY]"
_CODE_OR_FLAG = re.compile(rf"`([^`]*)`|({_FLAG})(?: ({_POINTS}|{_VALUE}))?")
_FLAG_IN_CODE = re.compile(rf"({_FLAG})(?: (?!--)(\S+))?")

_at_command_line = False  # not a context variable, which the workers' threads would not see


@contextmanager
def at_command_line() -> Iterator[None]:
    """Within this block, messages keep their flags."""
    global _at_command_line
    before, _at_command_line = _at_command_line, True
    try:
        yield
    finally:
        _at_command_line = before


def for_caller(message: str) -> str:
    """`message` in its reader's words."""
    return message if _at_command_line else as_keywords(message)


def as_keywords(message: str) -> str:
    """`message` with `max_per_class=0` for --max-per-class 0, and so on."""
    return _CODE_OR_FLAG.sub(_respelt, message.replace("before the first `!`", "in `sf.open`"))


def _respelt(match: re.Match[str]) -> str:
    code, flag, value = match.groups()
    if flag:
        return f"`{_keyword(flag, value)}`"
    keywords = ", ".join(_keyword(f, v or "...") for f, v in _FLAG_IN_CODE.findall(code))
    first, *rest = code.split() or [""]
    if first == "!" and rest:
        return f"`.pipe({rest[0]!r}{keywords and ', ' + keywords})`"
    if not keywords or first == "specflow":
        return match[0]
    return f"`{keywords}`" if first.startswith("-") else f"`{first}` with `{keywords}`"


def _keyword(flag: str, value: str | None) -> str:
    name = "output" if flag == "-o" else flag[2:].replace("-", "_")
    if name.startswith("no_"):
        return f"{name[3:]}=False"
    if not value:
        return name
    is_bare = re.fullmatch(r"[-+\d.e]+|[A-Z]{3,}|'.*'", value)
    return f"{name}={value if is_bare else repr(value)}"
