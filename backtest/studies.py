"""One TOML file that names the data, the backtest and the report."""

import inspect
import shutil
import tomllib
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from backtest.core.errors import SettingsError, StrategyFailedWarning, unknown
from backtest.core.folders import WORK, output_folder
from backtest.data.importer import import_data
from backtest.data.panel import Panel
from backtest.engine.mandate import plain_rule
from backtest.engine.runner import backtest
from backtest.engine.settings import Execution, Settings
from backtest.reports.options import ReportOptions
from backtest.reports.periods import check_periods
from backtest.reports.report import report, write_report
from backtest.reports.result import Result
from backtest.running import run
from backtest.strategies.plugins import load_files
from backtest.strategies.registry import PAPER_STRATEGIES
from backtest.strategies.strategy import choose_strategies

_SECTIONS: dict[str, Callable[..., Any]] = {"data": import_data, "run": run, "report": report}
_FROM_THE_COMMAND = {"data", "runs", "out", "overwrite", "jobs", "scheduler", "progress", "figure"}
_PATHS = {"data": ("store", "files", "factors", "daily", "caps", "members"), "run": ("plugins", "limits")}


def study(
    file: str | Path,
    out: str | Path,
    *,
    store: str | Path | None = None,
    plugins: Iterable[str | Path] = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Result:
    """Do everything that a study file asks for: the report goes in `out`, and the run in `out`/run.

    The tables [data], [run] and [report] take the arguments of `import_data`, `run` and `report`.
    `store` stands in for [data].
    """
    data, choices, layout = read_study(Path(file))
    strategies, plugins = choices.pop("strategies", None), [*choices.pop("plugins", ()), *plugins]
    settings = Settings(**choices)
    plain_rule(settings)
    check_periods(layout.get("periods"))
    report_options = ReportOptions(**layout)
    extra = load_files(plugins)
    labels = [one.label for one in choose_strategies(strategies or [*PAPER_STRATEGIES, *extra], extra)]
    if layout.get("baseline", labels[0]) not in labels:
        raise unknown("baseline", layout["baseline"], labels)
    if (store is None and ("files" in data) == ("store" in data)) or ("store" in data and len(data) > 1):
        raise SettingsError(f"In {file}, [data] needs either store alone, or files. Or pass --store.")

    with output_folder(out, "study", overwrite) as output:
        store = store or data.get("store")
        panel = Panel.open(store) if store else import_data(**data)
        execution = Execution(plugins=tuple(map(Path, plugins)), jobs=jobs, scheduler=scheduler)
        result = Result.like(backtest(panel, strategies, settings, execution, work=output.work, progress=progress))
        for name, part in ({"run": result} if store else {"run": result, "store": panel}).items():
            part.save(output.staged / name)  # type: ignore[attr-defined]
            shutil.rmtree(output.staged / name / WORK)
        write_report({"run": result}, output, report_options, jobs)
        output.commit({"study": Path(file).read_text("utf-8-sig")})
    for message in result.failures:
        warnings.warn(message, StrategyFailedWarning, stacklevel=2)
    return result


def read_study(path: Path) -> list[dict[str, Any]]:
    """The checked tables [data], [run] and [report], with paths taken from the file's own folder."""
    try:
        content = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise SettingsError(
            f'{path} is not valid TOML in UTF-8: {error}. Months need quotes, as in "1996-02".'
        ) from error
    hints = {section: _keys_of(function) for section, function in _SECTIONS.items()}
    hints["data"]["store"] = str
    tables: dict[str, dict[str, Any]] = {section: {} for section in _SECTIONS}
    for section, table in content.items():
        if section.lower() not in _SECTIONS or not isinstance(table, dict):
            raise _misplaced(section, hints) or unknown("table", section, _SECTIONS)
        section = section.lower()
        for written, value in table.items():
            key = written.lower().replace("-", "_")
            if key not in hints[section]:
                raise _misplaced(key, hints) or unknown(f"[{section}] key", written, hints[section])
            value = value.isoformat() if hasattr(value, "isoformat") else value
            if not _fits(value, hints[section][key]):
                raise SettingsError(
                    f"In {path.name}, [{section}] {written} cannot be {value!r}. docs/study.md shows each key."
                )
            if key in _PATHS.get(section, ()):
                value = [path.parent / one for one in value] if isinstance(value, list) else path.parent / value
            tables[section][key] = value
    return list(tables.values())


def _keys_of(function: Callable[..., Any]) -> dict[str, Any]:
    hints, parameters = get_type_hints(function), inspect.signature(function).parameters
    return {name: hints.get(name, Any) for name in parameters if name not in _FROM_THE_COMMAND}


def _misplaced(key: str, hints: dict[str, dict[str, Any]]) -> SettingsError | None:
    home = next((section for section, keys in hints.items() if key in keys), None)
    return SettingsError(f"The key '{key}' belongs under [{home}].") if home else None


def _fits(value: Any, hint: Any) -> bool:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return any(_fits(value, option) for option in arguments)
    if origin is Literal:
        return value in arguments
    if origin:
        is_mapping = origin.__name__ == "Mapping"
        return isinstance(value, dict if is_mapping else list) and all(_fits(item, arguments[0]) for item in value)
    return hint is Any or type(value) is hint or (hint is float and type(value) is int)
