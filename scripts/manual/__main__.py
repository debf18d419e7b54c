"""Remake what is generated in the manual: the reference, the examples' output, and their figures."""

import argparse
import tempfile
from pathlib import Path

from scripts.manual.api_reference import api_reference
from scripts.manual.cli_reference import cli_reference
from scripts.manual.examples import make_example_data, run_page, with_outputs
from scripts.manual.figures import figures_of
from scripts.manual.pages import DOCS, OUTPUT, blocks_of, pages


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.manual", description=__doc__)
    parser.add_argument("pages", nargs="*", type=Path, help="Run only these. By default all that show output.")
    parser.add_argument("--reference", action="store_true", help="Remake only the reference.")
    arguments = parser.parse_args()
    if not arguments.pages:
        (DOCS / "reference/api.md").write_text(api_reference(), "utf-8")
        (DOCS / "reference/cli.md").write_text(cli_reference(), "utf-8")
    if arguments.reference:
        return
    chosen = [page.resolve() for page in arguments.pages] or list(filter(_shows_output, pages()))
    with tempfile.TemporaryDirectory() as example_data:
        make_example_data(Path(example_data))
        for page in chosen:
            _remake(page, Path(example_data))


def _shows_output(page: Path) -> bool:
    return any(block.title == OUTPUT for block in blocks_of(page.read_text("utf-8")))


def _remake(page: Path, example_data: Path) -> None:
    text = page.read_text("utf-8")
    with tempfile.TemporaryDirectory() as folder:
        outputs = run_page(page, Path(folder), example_data)
        for path, image in figures_of(page, Path(folder)).items():
            image.save(path, optimize=True)
    if outputs:
        page.write_text(with_outputs(text, outputs), "utf-8")
    print(f"Ran {page}.")


if __name__ == "__main__":
    main()
