"""The runner of the manual's examples notices what is wrong with one."""

import pytest

from backtest.strategies.registry import registered
from scripts.manual.examples import ExampleError, agrees, run_page, with_outputs

SHOWN = '```text title="Output"\nstale\n```\n'


@pytest.fixture
def run(write, tmp_path):
    (tmp_path / "work").mkdir()
    return lambda text: run_page(write(text, "page.md"), tmp_path / "work")


def test_blocks_share_names_and_files_and_fill_in_their_output(run):
    text = (
        '```csv title="in/a.csv"\nx,y\n```\n'
        "```python\nheadings = open('in/a.csv').readline()\n```\n"
        "```text\nbacktest nonsense\n```\n"
        f"```python\nprint(headings.upper(), end='')\n```\n{SHOWN}"
        f"```sh\nbacktest \\\n    --version  # a comment\n```\n{SHOWN}"
    )
    outputs = run(text)
    first, second = outputs.values()
    assert first == "X,Y\n"
    assert second.startswith("gmv-backtest ")
    assert with_outputs(text, outputs) == text.replace("stale\n", first, 1).replace("stale\n", second)


@pytest.mark.parametrize(
    ("block", "cause"),
    [
        ("sh\nbacktest run nowhere --out x", "nowhere"),
        ("sh\nbacktest strategies --no-such-option", "No such option"),
        ("sh\nbacktest run x -s best(lw|oas) --out y", "A shell would act on"),
        ("sh\ndask scheduler", "Fence it as text"),
        ("sh\nbacktest data fetch --help", "Fence it as text"),
        ("sh\nbacktest run --scheduler", "Fence it as text"),
        ("sh\nscripts/missing", "Fence it as text"),
        ("python\nundefined", "not defined"),
    ],
)
def test_a_broken_example_is_named_by_its_line(run, block, cause):
    with pytest.raises(ExampleError, match=rf"(?s)page.md:4: .*{cause}"):
        run(f"# Title\n\n```{block}\n```\n")


def test_a_pages_estimators_are_forgotten(run):
    run("```python\nimport backtest\nbacktest.estimator('passing')(lambda window: None)\n```\n")
    assert "passing" not in registered()
    assert "lw" in registered()


def test_only_a_last_digit_may_differ():
    assert agrees("SD  0.107  -0.000", "SD 0.108 0.000")
    assert not agrees("SD 0.107", "SD 0.109")
    assert not agrees("SD 0.107", "SD 0.107*")
    assert not agrees("120 months", "121 months")
