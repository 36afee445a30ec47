"""Tables that read well in a terminal and in a notebook."""

import html
from collections.abc import Sequence


class Table:
    """A report that prints as a table. A subclass gives the text of its cells."""

    headers: Sequence[str] = ()
    numeric: Sequence[str] = ()  # the headers of the columns that are aligned to the right

    def cells(self) -> list[Sequence[str]]:
        raise NotImplementedError

    def footer(self) -> str:
        return ""

    def __repr__(self) -> str:
        rows = [self.headers, *([_printable(cell) for cell in row] for row in self.cells())]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        formats = [
            f"{'>' if header in self.numeric else '<'}{width}"
            for header, width in zip(self.headers, widths, strict=True)
        ]
        lines = ["  ".join(map(format, row, formats)).rstrip() for row in rows]
        return "\n".join([*lines, *map(_printable, self.footer().splitlines())])

    def _repr_html_(self) -> str:
        sides = ["right" if header in self.numeric else "left" for header in self.headers]

        def line(tag: str, row: Sequence[str]) -> str:
            cells = (
                f'<{tag} style="text-align:{side}">{html.escape(cell)}</{tag}>'
                for side, cell in zip(sides, row, strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>"

        body = "".join(line("td", row) for row in self.cells())
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.footer().splitlines())
        table = f"<table><thead>{line('th', self.headers)}</thead><tbody>{body}</tbody></table>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}{notes}</div>'


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)[1:-1]
