"""Tables as LaTeX floats, for documents that load booktabs and graphicx."""

import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import accumulate, batched

from proctor.scoring.report.document import MatrixFigure, ReportTable, TableCell, TableRow
from proctor.scoring.report.wording import MINUS

_ROWS_PER_FLOAT, _NARROW_COLUMNS = 36, 6
_SPECIAL = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in "[]*-`'"},  # Else an optional argument or a ligature.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    MINUS: "$-$",
    "\N{EN DASH}": "--",
    "\N{UPWARDS ARROW}": r"$\uparrow$",
    "\N{DOWNWARDS ARROW}": r"$\downarrow$",
}
# Policies have names such as π0.5, and pdfLaTeX cannot read Greek letters.
_SPECIAL |= {
    letter: "$\\" + unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda") + "$"
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}


def latex_table(table: ReportTable, notice: str) -> str:
    caption = " ".join(part for part in (f"{table.caption}.", table.note, notice) if part)
    lines = [r"% Needs \usepackage{booktabs,graphicx}."]
    for number, rows in enumerate(batched(table.rows, _ROWS_PER_FLOAT)):
        lines += [
            r"\begin{table*}",
            r"\centering\small",
            rf"\caption{{{_escape(f'{table.caption}, continued.' if number else caption)}}}",
            *([] if number else [rf"\label{{tab:{table.name}}}"]),
            r"\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            *_tabular(table, rows),
            "}",
            r"\end{table*}",
        ]
    return "\n".join(lines) + "\n"


def matrix_table(figure: MatrixFigure) -> ReportTable:
    rows = [TableRow(row.cells, heading=panel.caption) for panel in figure.panels for row in panel.rows]
    note = "Successes over scored trials. Cells in bold were withheld from training."
    return ReportTable(figure.name, figure.caption, figure.panels[0].header, rows, note)


def _tabular(table: ReportTable, rows: Sequence[TableRow]) -> Iterator[str]:
    columns, heading = len(table.header), ""
    yield rf"\begin{{tabular}}{{{'l' * table.labels}{'r' * (columns - table.labels)}}}"
    yield r"\toprule"
    yield from _group_headings(table)
    yield (
        " & ".join(_stacked(title) if columns > _NARROW_COLUMNS else _escape(title) for title in table.header)
        + r" \\"
    )
    yield r"\midrule"
    for row in rows:
        if row.heading != heading:
            yield from [r"\addlinespace"] if heading else []
            yield rf"\multicolumn{{{columns}}}{{l}}{{\emph{{{_escape(row.heading)}}}}} \\"
            heading = row.heading
        yield " & ".join(_cell(cell, row.total) for cell in row.cells) + r" \\"
    yield r"\bottomrule"
    yield r"\end{tabular}%"


def _group_headings(table: ReportTable) -> Iterator[str]:
    if spans := table.spans:
        yield " & ".join(rf"\multicolumn{{{n}}}{{c}}{{{_escape(heading)}}}" for heading, n in spans) + r" \\"
        ends = zip(spans, accumulate(n for _, n in spans), strict=True)
        yield " ".join(rf"\cmidrule(lr){{{end - n + 1}-{end}}}" for (heading, n), end in ends if heading)


def _stacked(title: str) -> str:
    lines = textwrap.wrap(title, 12, break_long_words=False)
    return r"\shortstack[r]{" + r"\\".join(map(_escape, lines)) + "}"


def _cell(cell: TableCell, total: bool) -> str:
    is_bold = total or cell.bold or cell.status == "withheld"
    text = rf"\textbf{{{_escape(cell.text)}}}" if is_bold else _escape(cell.text)
    return rf"{text} {{\scriptsize {_escape(' '.join(cell.details))}}}" if cell.details else text


def _escape(text: str) -> str:
    return re.sub(r"[\s\x00-\x1f\x7f]+", " ", text).translate(str.maketrans(_SPECIAL))
