"""Write docs/reference.md from the docstrings: `python tools/write_reference.py`."""

import importlib
import inspect
import re
import textwrap
from pathlib import Path

PAGE = Path(__file__).parent.parent / "docs" / "reference.md"
MODULES = ("initium", "initium.presets", "initium.testing", "initium.diagnostics", "initium.layers")
HEAD = """# API reference

This page is built from the docstrings by `tools/write_reference.py`. The drop-ins have the
signatures of the modules that they replace: see [PyTorch](torch.md), [JAX](jax.md) and
[Keras](keras.md).
"""


def signature(name, thing):
    found = inspect.signature(thing)
    bare = [one.replace(annotation=one.empty) for one in found.parameters.values()]
    text = f"{name}{found.replace(parameters=bare, return_annotation=found.empty)}"
    return "\n".join(textwrap.wrap(text, 100, subsequent_indent="    "))


def markdown(paragraph):
    if paragraph.startswith(">>>"):
        return f"```pycon\n{paragraph}\n```"
    if re.match(r"(Args|Attributes):\n", paragraph):
        fields = textwrap.dedent(paragraph.partition("\n")[2]).replace("\n    ", "\n  ")
        return re.sub(r"^([*\w]+): ", r"- `\1`: ", fields, flags=re.MULTILINE)
    return paragraph


def section(module):
    yield f"## `{module.__name__}`"
    for name in sorted(module.__all__, key=str.lower):
        thing = getattr(module, name)
        if inspect.isfunction(thing) or inspect.isclass(thing):
            yield f"### `{name}`"
            if thing.__name__ != name:
                yield f"Another name for `{thing.__name__}`."
                continue
            yield f"```text\n{signature(name, thing)}\n```"
            yield from map(markdown, inspect.getdoc(thing).split("\n\n"))


def page():
    parts = (part for name in MODULES for part in section(importlib.import_module(name)))
    return "\n".join([HEAD, "\n\n".join(parts), ""])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
