"""Users' names as text in each format. HTML is escaped by the template."""

import re

from jgraphatk.text import code_point, printable

# The bracket of an interval stays bare: it starts no link, and some renderers take \[ for a formula.
_MARKDOWN_SYNTAX = re.compile(
    r"[\\`*_<>|&~$#@]|\[(?![+−][\d.]+, [+−][\d.]+\](?: |$))|:(?=//)|(?<=www)\.", re.IGNORECASE
)

_LATEX = (
    {char: rf"\{char}" for char in "#$%&_{}"}
    # After a row's \\, a bare [ or * would be read as its argument.
    | {char: f"{{{char}}}" for char in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r'\texttt{"}',
        "±": r"$\pm$",
        "−": "$-$",
        "–": r"\textendash{}",
        "…": r"\dots{}",
    }
)
# Beyond ASCII, the letters that pdfLaTeX sets without any font package.
_LATEX_LETTERS = set(map(chr, range(0xC0, 0x100))) - set("ÐÞðþ") | set(
    "ĆćČčĎďĚěĞğİıŁłŃńŇňŐőŒœŘřŚśŞşŠšŤťŮůŰűŹźŻżŽž"
)


def markdown(text: str) -> str:
    """Text that makes no emphasis, link, formula, HTML or table cell in Markdown."""
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", printable(text))


def latex(text: str) -> str:
    """Text that runs no command and that pdfLaTeX can set."""
    escaped = "".join(
        _LATEX.get(char) or (char if char.isascii() or char in _LATEX_LETTERS else code_point(char))
        for char in printable(text)
    )
    return re.sub(r"([-'])(?=\1)", r"\1{}", escaped)  # Two in a row would become a dash or a quotation mark.
