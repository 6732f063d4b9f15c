"""The docstrings that follow a class's fields, which Python itself discards."""

import inspect
import linecache
import re

# A pattern takes a millisecond at each start, where parsing the files would take thirty.
_FIELD = re.compile(r'^    ([a-z]\w*): [^\n]*\n    """(.*?)"""', re.MULTILINE | re.DOTALL)


def field_docs(cls: type) -> dict[str, str]:
    """Each public field that `cls` or a base of ours declares with a docstring, and that text."""
    docs = {}
    for owner in reversed(cls.__mro__):
        if owner.__module__.startswith("specflow."):
            source = "".join(linecache.getlines(inspect.getfile(owner)))
            body = re.search(rf"^class {owner.__name__}\b.*?(\n\n\n|\Z)", source, re.M | re.S)
            for name, text in _FIELD.findall(body[0] if body else ""):
                docs[name] = " ".join(text.split())
    return docs


def show_fields_in_help(*classes: type) -> None:
    for cls in classes:
        fields = (f"{name}: {text}" for name, text in field_docs(cls).items())
        cls.__doc__ = "\n\n".join([inspect.cleandoc(cls.__doc__ or ""), *fields])
