"""The manual's examples run and print what it shows, its reference is current, and its site builds."""

import re
import subprocess
import sys
from functools import cache

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from backtest import compare
from backtest.strategies.listing import describe_strategies
from backtest.strategies.registry import built_in
from scripts.manual.api_reference import api_reference
from scripts.manual.cli_reference import cli_reference, commands
from scripts.manual.examples import EXAMPLE_DATA, HOME, agrees, make_example_data, run_page
from scripts.manual.figures import figures_of
from scripts.manual.pages import DOCS, OUTPUT, ROOT, blocks_of, lines_of, pages

REMAKE = "Out of date. Run `python -m scripts.manual`, and check the text around what changes."
SAME_FIGURE = 15  # of 255 levels, in any small patch; a line that moves changes about 30


def each(chosen):
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.relative_to(ROOT).as_posix())


def blocks(page, *languages):
    return [one for one in blocks_of(page.read_text("utf-8")) if one.language in languages and one.title != OUTPUT]


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    """The folder and the outputs of a page, which is run once."""
    example_data = tmp_path_factory.mktemp("example-data")
    make_example_data(example_data)

    @cache
    def run(page):
        folder = tmp_path_factory.mktemp(page.stem)
        return folder, run_page(page, folder, example_data)

    return run


@each([page for page in pages() if blocks(page, "sh", "python")])
def test_examples_run_and_give_what_the_page_shows(page, ran):
    folder, outputs = ran(page)
    for block, printed in outputs.items():
        assert printed, f"Nothing was printed for line {block.line}."
        if not agrees(block.body, printed):
            assert block.body == printed, REMAKE
    for path, made in figures_of(page, folder).items():
        with Image.open(path) as shown:
            gap = np.abs(blurred(shown) - blurred(made)).max()
        assert gap < SAME_FIGURE, f"{path.name}: {REMAKE}"


def blurred(image):
    return np.asarray(image.convert("RGB").resize((100, 50), Image.Resampling.BOX), float)


def test_the_tutorials_remarks_are_true(ran):

    folder, _ = ran(DOCS / "tutorial.md")
    whole = compare(folder / "data/french-run").set_index("strategy")
    assert whole["sd"].drop("ew").max() < 0.8 * whole.loc["ew", "sd"]
    assert whole.loc[["lw", "nl-lw"], "sd"].max() < whole.loc["sample", "sd"]
    assert whole["turnover"].idxmax() == "sample"
    assert whole.loc["sample", "av_net"] < whole.loc["sample", "av"] / 2
    for period in ("1997-04:2007-03", "2007-04:2017-03"):
        decade = compare(folder / "data/french-run", period, baseline="sample").set_index("strategy")
        assert decade["sd"].idxmin() == "auto"
        assert decade.loc["lw", "mcs_p"] > 0.1


def test_the_mandates_trades_obey_its_files(ran):
    folder, outputs = ran(DOCS / "guides/mandate.md")
    trades = pd.read_csv(folder / "trades.csv").merge(pd.read_csv(folder / "sectors.csv"))
    assert set(trades["date"]) == {"2024-12-31"}
    assert trades["trade_value"].sum() == pytest.approx(10_000)
    assert trades["weight"].max() <= 0.25 + 1e-9
    assert trades.groupby("sector")["weight"].sum().max() <= 0.4 + 1e-9
    assert f"{(trades['trade'].abs() * trades['cost']).sum() / 1e4:.3%}" in "".join(outputs.values())


@each([page for page in pages() if page != HOME])
def test_a_page_says_where_its_data_comes_from(page):
    if any(EXAMPLE_DATA.search(block.body) for block in blocks(page, "sh", "python", "toml")):
        assert "index.md#example-data" in page.read_text("utf-8")


@each([page for page in pages() if blocks(page, "text")])
def test_commands_that_cannot_run_here_have_real_options(page):
    known = dict(commands())
    for line in [line for block in blocks(page, "text") for line in lines_of(block) if line.startswith("backtest ")]:
        [command] = [one for name, one in known.items() if f"{line} ".startswith(f"{name} ")]
        flags = {flag for one in command.params for flag in (*one.opts, *one.secondary_opts)}
        assert set(re.findall(r"(?<= )--?[a-z][\w-]*", line.partition(" #")[0])) <= flags | {"--help"}, line


@each(pages())
def test_no_example_escapes_under_another_name(page):
    assert not blocks(page, "bash", "shell", "console", "py", "python3")


@pytest.mark.parametrize("name", built_in())
def test_each_estimator_has_a_section_with_its_call_its_defaults_and_its_equation(name):
    text = "".join(page.read_text("utf-8") for page in DOCS.glob("estimators/*.md"))
    [section] = [one for one in text.split("\n## ") if one.startswith(f"{name}\n")]
    [listed] = [one for one in describe_strategies() if one["name"] == name]
    called, *parameters = re.search(r"^-s (.*)", section, re.MULTILINE)[1].split(":")
    defaults = [one.removesuffix(".0") for one in listed["parameters"].split()]
    assert (called, parameters) == (name, defaults)
    assert "$$" in section


@pytest.mark.parametrize(("name", "generate"), [("api", api_reference), ("cli", cli_reference)])
def test_the_reference_is_current(name, generate):
    assert (DOCS / f"reference/{name}.md").read_text("utf-8") == generate(), REMAKE


@each([*pages(), ROOT / "CHANGELOG.md"])
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings], (path, anchor)


def test_the_site_builds_strictly_with_its_math_and_outside_links(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    assert '<div class="arithmatex">' in (tmp_path / "index.html").read_text("utf-8")
    guide = tmp_path / "guides/paper.html"
    link = re.search(r'href="([^"]*)">reports/paper.toml<', guide.read_text("utf-8"))[1]
    assert "cost_bps" in (guide.parent / link).read_text("utf-8")
