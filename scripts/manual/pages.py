"""The manual's pages, and the fenced blocks in them."""

import re
import shlex
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
OUTPUT = "Output"  # the title of a block that shows what the example before it printed

_FENCE = re.compile(
    r"^(?P<indent> *)```(?P<language>\w*)(?: +title=\"(?P<title>[^\"]+)\")? *\n(?P<body>.*?)^(?P=indent)``` *$",
    re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True)
class Block:
    """`span` is where the body lies in the page's text, and `line` the line on which it begins."""

    language: str
    title: str | None
    body: str
    span: tuple[int, int]
    line: int


def pages() -> list[Path]:
    return [ROOT / "README.md", *sorted(DOCS.rglob("*.md")), *sorted(ROOT.glob("[!.]*/README.md"))]


def blocks_of(text: str) -> list[Block]:
    blocks = []
    for match in _FENCE.finditer(text):
        line = text.count("\n", 0, match.start("body")) + 1
        body = textwrap.dedent(match["body"])
        blocks.append(Block(match["language"], match["title"], body, match.span("body"), line))
    return blocks


def lines_of(block: Block) -> list[str]:
    """A shell block's commands, each on one line."""
    lines = [line.strip() for line in block.body.replace("\\\n", " ").splitlines()]
    return [line for line in lines if line and not line.startswith("#")]


def words_of(line: str) -> list[str]:
    """As a shell splits it. What a shell would read as a pipe, a redirection or a subshell is refused."""
    lexer = shlex.shlex(line, posix=False, punctuation_chars=True)
    lexer.whitespace_split = True
    for word in lexer:
        if set(word) <= set(lexer.punctuation_chars):
            raise ValueError(f"A shell would act on the {word} in: {line}")
    return shlex.split(line, comments=True)
