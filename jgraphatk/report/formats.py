"""Tables as Markdown and as LaTeX."""

import itertools
from collections.abc import Iterable

from jgraphatk.report.escaping import latex, markdown
from jgraphatk.report.tables import TextTable

_ROWS_PER_FLOAT = 40  # A float cannot break across pages.
_CHARACTERS_PER_LINE = 140  # A wider table would have to shrink too much to be read.

_DOCUMENT = r"""\documentclass{article}
\usepackage[margin=2cm]{geometry}
\usepackage{booktabs,graphicx}
\extrafloats{1000}
\begin{document}
\section*{Results}
%s\end{document}
"""


def markdown_table(table: TextTable) -> str:
    """A title, a caption and a pipe table."""
    header = [f"{group}: {title}" if group else title for group, title in table.header]
    alignment = [":--"] * table.labels + ["--:"] * (len(header) - table.labels)
    rows = [map(markdown, header), alignment, *(map(markdown, row) for row in table.rows)]
    lines = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    return f"**{markdown(table.title)}.** {markdown(table.caption)}\n\n{lines}"


def latex_table(table: TextTable) -> str:
    """One or more `table` floats, which need booktabs and graphicx and shrink to the line's width."""
    lines = ["% Needs \\usepackage{booktabs,graphicx}."]
    blocks = table.blocks(_CHARACTERS_PER_LINE)
    parts = ((block, start) for block in blocks for start in range(0, len(block.rows), _ROWS_PER_FLOAT))
    for index, (block, start) in enumerate(parts):
        lines += [
            r"\begin{table}[htbp]",
            r"\centering\small",
            rf"\caption{{{latex(table.title)}{', continued' * bool(index)}. {latex(table.caption)}}}",
            r"\smallskip" + ("" if index else rf"\label{{tab:{table.name}}}"),
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            *_tabular(block, start),
            "}",
            r"\end{table}",
        ]
    return "\n".join(lines) + "\n"


def latex_document(tables: Iterable[TextTable]) -> str:
    """A whole document of the tables, for pdfLaTeX."""
    return _DOCUMENT % "".join(map(latex_table, tables))


def _tabular(table: TextTable, start: int) -> list[str]:
    ends = itertools.accumulate(width for _, width in table.spans)
    rules = [
        rf"\cmidrule(lr){{{end - width + 1}-{end}}}"
        for (group, width), end in zip(table.spans, ends, strict=True)
        if group
    ]
    return [
        rf"\begin{{tabular}}{{{'l' * table.labels}{'r' * (len(table.header) - table.labels)}}}",
        r"\toprule",
        _row(rf"\multicolumn{{{width}}}{{c}}{{{latex(group)}}}" for group, width in table.spans),
        " ".join(rules),
        _row(latex(title) for _, title in table.header),
        r"\midrule",
        *(
            "\\midrule\n" * (index > start and index in table.rules) + _row(map(latex, row))
            for index, row in enumerate(table.rows[start : start + _ROWS_PER_FLOAT], start)
        ),
        r"\bottomrule",
        r"\end{tabular}%",
    ]


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"
