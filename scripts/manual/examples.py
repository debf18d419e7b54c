"""Run a page's examples in order, in this process, in a folder of their own.

| Block | Treatment |
| sh | each `backtest` command is run |
| python | is run, and shares its names with the page's other blocks |
| any with the title of a file | is written to that file |
| text with the title Output | stands for what the example before it printed |
| any other | is left alone |
"""

import contextlib
import io
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from backtest.cli import main
from backtest.simulation import designs
from backtest.strategies import registry
from scripts.manual.pages import DOCS, OUTPUT, ROOT, Block, blocks_of, lines_of, words_of

HOME = DOCS / "index.md"  # its examples make the data that other pages may assume
EXAMPLE_DATA = re.compile(r"data/market(-run)?(?![\w-])")

_FROM_THE_REPOSITORY = ("data/samples", "strategies")
_INSTALLING = ("pip install ", "python -m venv ", "source .venv/")  # CI does these before any test
_NUMBER = re.compile(r"-?\d+\.(\d+)")


class ExampleError(Exception):
    """An example failed. The message gives its page and line."""


def make_example_data(folder: Path) -> None:
    """As the home page tells a reader to."""
    run_page(HOME, folder)


def run_page(page: Path, folder: Path, example_data: Path | None = None) -> dict[Block, str]:
    """What was printed for each Output block. `example_data` is a folder that `make_example_data` filled."""
    text = page.read_text("utf-8")
    for name in _FROM_THE_REPOSITORY:
        shutil.copytree(ROOT / name, folder / name)
    (folder / "reports").mkdir()
    for study in ROOT.glob("reports/*.toml"):
        shutil.copy(study, folder / "reports")
    if example_data and page != HOME:
        for made in example_data.glob("data/market*"):
            shutil.copytree(made, folder / "data" / made.name)

    outputs = {}
    names: dict[str, Any] = {"__name__": "example"}
    printed = ""
    with _on_its_own(folder):
        for block in blocks_of(text):
            if block.title == OUTPUT:
                outputs[block] = printed
                continue
            try:
                printed = _run_block(block, names, page)
            except Exception as error:
                raise ExampleError(f"{page}:{block.line}: {error}") from error
    return outputs


def agrees(shown: str, printed: str) -> bool:
    """Whether two outputs are the same, but for the last digit of a number, which may round either way."""
    if _NUMBER.sub("#", shown).split() != _NUMBER.sub("#", printed).split():
        return False
    pairs = zip(_NUMBER.finditer(shown), _NUMBER.finditer(printed), strict=True)
    return all(abs(float(one[0]) - float(other[0])) < 1.5 * 10 ** -len(other[1]) for one, other in pairs)


def with_outputs(text: str, outputs: dict[Block, str]) -> str:
    for block, printed in reversed(outputs.items()):
        start, end = block.span
        text = text[:start] + printed + text[end:]
    return text


@contextlib.contextmanager
def _on_its_own(folder: Path) -> Iterator[None]:
    """Use one core, and forget the estimators and designs that the examples register."""
    registry.built_in()  # they register on import, which happens once
    with (
        contextlib.chdir(folder),
        mock.patch.dict(os.environ, LOKY_MAX_CPU_COUNT="1"),
        mock.patch.dict(registry._registry),
        mock.patch.dict(designs._registries[0]),
    ):
        yield


def _run_block(block: Block, names: dict[str, Any], page: Path) -> str:
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed):
        if block.title:
            Path(block.title).parent.mkdir(parents=True, exist_ok=True)
            Path(block.title).write_text(block.body, "utf-8")
        elif block.language == "python":
            in_place = "\n" * (block.line - 1) + block.body  # so that a traceback shows the page's lines
            exec(compile(in_place, str(page), "exec"), names)
        elif block.language == "sh":
            for line in lines_of(block):
                _run_line(line)
    return "".join(f"{line.rstrip()}\n" for line in printed.getvalue().splitlines())


def _run_line(line: str) -> None:
    if line.startswith(_INSTALLING):
        return
    program, *arguments = words_of(line)
    if program.startswith("scripts/") and (ROOT / program).is_file():  # each builds an environment
        return
    needs_network = arguments[:2] == ["data", "fetch"] or any(one.startswith("--scheduler") for one in arguments)
    if program != "backtest" or needs_network:
        raise ValueError(f"`{line}` cannot be run here. Fence it as text.")
    messages = io.StringIO()
    try:
        with contextlib.redirect_stderr(messages):
            main(arguments)
    except SystemExit as stop:
        if stop.code:
            raise ValueError(f"`{line}` failed.\n{messages.getvalue()}") from None
