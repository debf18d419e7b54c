"""A report's files, listed by the question that each answers."""

from collections.abc import Iterable
from pathlib import PurePosixPath

# How the names of the files begin. A file belongs to the longest beginning that fits it.
_QUESTIONS = {
    "Which strategy had the lowest risk?": (
        "tables/performance", "figures/cumulative-sd", "figures/rolling-sd", "figures/heat-map",
    ),
    "Is the gap more than noise?": ("tables/significance", "figures/relative-sd"),
    "Which dates and assets made the gap?": ("tables/why",),
    "How good were the forecasts of risk?": ("tables/scores", "tables/risk-models"),
    "What did the strategies earn, and what did trading cost?": (
        "tables/benchmark", "tables/net-benchmark", "figures/wealth", "figures/sd-turnover", "figures/sharpe-cost",
    ),
    "What did the portfolios hold?": ("tables/risk", "tables/exposure", "figures/exposure"),
    "What did the strategies choose and learn?": (
        "figures/choices", "figures/recorded", "tables/networks", "figures/networks",
    ),
    "Where is everything at once?": ("comparison", "tables/tables", "figures"),
}  # fmt: skip
_QUESTION_OF = {beginning: question for question, beginnings in _QUESTIONS.items() for beginning in beginnings}


def files_by_question(paths: Iterable[str]) -> dict[str, dict[str, list[str]]]:
    """For each question, each file's path less its suffix, with the suffixes that it comes in."""
    found: dict[str, dict[str, list[str]]] = {question: {} for question in _QUESTIONS}
    for path in map(PurePosixPath, paths):
        beginning = max((one for one in _QUESTION_OF if str(path).startswith(one)), key=len)
        found[_QUESTION_OF[beginning]].setdefault(str(path.with_suffix("")), []).append(path.suffix)
    return {question: files for question, files in found.items() if files}
