"""Plain tables. They use no Rich, so that `phobos run` works where only NumPy is installed."""

from collections.abc import Iterable, Sequence


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Columns of numbers are set flush right.

    >>> print(table(["op", "requests"], [["ld", 1024], ["ldmatrix", 8]]))
    op        requests
    ld           1,024
    ldmatrix         8
    """
    body = list(rows)
    numeric = [any(isinstance(row[i], int | float) for row in body) for i in range(len(headings))]
    cells = [list(headings), *([_cell(value) for value in row] for row in body)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(width) if right else cell.ljust(width)
            for cell, width, right in zip(row, widths, numeric, strict=True)
        ).rstrip()
        for row in cells
    )


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.6g}"
    return f"{value:,}" if isinstance(value, int) else "-" if value is None else str(value)
