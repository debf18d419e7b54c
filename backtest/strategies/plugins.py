"""Users' own estimators: from files, entry points and scikit-learn objects."""

import ast
import os
import re
import sys
import sysconfig
import threading
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cache
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.metadata import entry_points, version
from importlib.util import module_from_spec, spec_from_loader
from inspect import ismodule
from pathlib import Path
from types import ModuleType
from typing import Any

from backtest.core.digests import digest
from backtest.core.errors import BacktestError, EstimationError, SettingsError
from backtest.strategies.registry import Estimator, SklearnFit, collecting, estimator, registered

ENTRY_POINT_GROUP = "gmv_backtest.estimators"
SKLEARN_PACKAGES = ("sklearn.", "skfolio.")
_NOT_USERS = ("<", sysconfig.get_path("stdlib") + os.sep, str(Path(__file__).parents[1]) + os.sep)
# numba caches a kernel whose module is not in sys.modules under this name, and imports the name to load it again.
_NUMBA_HOMELESS = "<dynamic>"
_ONE_AT_A_TIME = threading.RLock()


def load_files(paths: Iterable[str | Path], may_be_empty: bool = False) -> dict[str, Estimator]:
    """The estimators that these files register, by name."""
    found: dict[str, Estimator] = {}
    listed = [paths] if isinstance(paths, str | Path) else paths
    for path in dict.fromkeys(Path(path).resolve() for path in listed):
        loaded = _load_file(path)
        if not loaded and not may_be_empty:
            raise SettingsError(f'{path.name} registers no estimator. Put @estimator("name") above a function.')
        for name, entry in loaded.items():
            if found.setdefault(name, entry) is not entry:
                raise SettingsError(f"Two plug-ins register '{name}'. Rename the one in {path.name}.")
    return found


def _load_file(path: Path) -> dict[str, Estimator]:
    """Run the file. Neither it nor the modules of the user's that it loads stay in sys.modules.

    That makes their functions travel to workers by value, and makes the next job see edits.
    """
    if not path.is_file():
        raise SettingsError(f"The plug-in {path} does not exist.")
    source = path.read_bytes()
    spec = spec_from_loader(f"backtest_plugin_{digest(source)}", loader=None)
    assert spec is not None
    module = module_from_spec(spec)
    module.__file__ = str(path)
    sys.modules.setdefault(_NUMBA_HOMELESS, ModuleType(_NUMBA_HOMELESS))
    before = set(sys.modules)
    sys.modules[spec.name] = module
    sys.path.append(str(path.parent))
    skipped_bytecode = sys.dont_write_bytecode
    sys.dont_write_bytecode = True  # bytecode hides an edit made within a second
    try:
        with collecting() as found:
            exec(compile(source, path, "exec"), vars(module))
        loaded = [file for name, file in _own_modules().items() if name not in before]
        files = _with_their_imports({path, *loaded})
    except BacktestError:
        raise
    except (Exception, SystemExit) as error:
        raise SettingsError(f"The plug-in {path.name} failed to load: {describe(error)}") from error
    finally:
        sys.dont_write_bytecode = skipped_bytecode
        sys.path.remove(str(path.parent))
        for name in _own_modules().keys() - before:
            del sys.modules[name]
    origin: dict[str, Any] = {"source": _digest_of(files), "source_files": tuple(sorted(files)), "neighbours": found}
    return {name: replace(entry, **origin) for name, entry in found.items()}


def _with_their_imports(files: set[Path]) -> set[Path]:
    """These files and the user's modules that they import, also inside functions or before this load."""
    found = set(files)
    waiting = list(files)
    while waiting:
        file = waiting.pop()
        for name in _imported_names(file) if file.suffix == ".py" else ():
            spec = PathFinder.find_spec(name)
            if spec is None:
                continue
            folders = filter(_is_users, spec.submodule_search_locations or ())
            homes = {source for folder in folders for source in Path(folder).rglob("*.py")}
            if spec.origin and _is_users(spec.origin):
                homes.add(Path(spec.origin))
            waiting += homes - found
            found |= homes
    return found


def _imported_names(file: Path) -> set[str]:
    names = set()
    with suppress(SyntaxError, ValueError):  # in a file of a package that the plug-in never loads
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                names |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.add(node.module.partition(".")[0])
    return names - {"backtest"}


def _own_modules() -> dict[str, Path]:
    """Loaded modules that the user wrote."""
    files = {name: vars(module).get("__file__") for name, module in list(sys.modules.items()) if ismodule(module)}
    own = {name: Path(file) for name, file in files.items() if isinstance(file, str) and _is_users(file)}
    return {name: file for name, file in own.items() if file.is_file()}


def _is_users(file: str) -> bool:
    return not file.startswith(_NOT_USERS) and not re.search("(site|dist)-packages", file)


def _digest_of(files: Iterable[Path]) -> str:
    return digest(*(file.read_bytes() for file in sorted(files)))


def own_source() -> str:
    """A digest of all the user's loaded code, for estimators passed as objects: any of it may be called."""
    return _digest_of(_own_modules().values())


def published_names() -> list[str]:
    """Those of the estimators that installed packages offer."""
    return sorted(entry_points(group=ENTRY_POINT_GROUP).names)


@cache
def load_published(name: str) -> Estimator:
    """The entry point of that name: a function, or a module that registers the name."""
    point = entry_points(group=ENTRY_POINT_GROUP)[name]
    try:
        function = point.load()
    except Exception as error:
        raise SettingsError(f"The installed plug-in '{name}' failed to load: {describe(error)}") from error
    entry = registered().get(name) if ismodule(function) else from_function(function, name)
    if entry is None:
        raise SettingsError(f"The installed plug-in {point.value} registers no estimator named '{name}'.")
    package = sys.modules[point.module.partition(".")[0]]
    files = [file for folder in getattr(package, "__path__", []) for file in Path(folder).rglob("*.py")]
    files = sorted(files) or [Path(str(package.__file__))]
    release = point.dist.version if point.dist else ""
    return replace(entry, source=digest(release, *(file.read_bytes() for file in files)))


def from_function(function: Any, name: str | None = None) -> Estimator:
    """With its declarations, if it is registered."""
    for entry in registered().values():
        if entry.function is function:
            return replace(entry, name=name or entry.name)
    with collecting() as found:
        estimator(name or getattr(function, "__name__", type(function).__name__))(function)
    return found.popitem()[1]


def from_sklearn(prototype: Any, name: str | None = None) -> Estimator:
    """From an object whose `fit` sets `covariance_`."""
    kind = type(prototype)
    library = kind.__module__.partition(".")[0]
    release = version(library) if library == "skfolio" else ""
    return Estimator(name or kind.__name__, SklearnFit(prototype).estimate, f"{kind.__name__} {release}")


def sklearn_by_name(path: str, parameters: Mapping[str, Any]) -> Estimator:
    """From a path such as 'sklearn.covariance.OAS'."""
    module, _, name = path.rpartition(".")
    try:
        kind = getattr(import_module(module), name)
        if not (isinstance(kind, type) and hasattr(kind, "fit")):
            raise TypeError("it is not an estimator class")
        return from_sklearn(kind(**parameters), path)
    except (ImportError, AttributeError, TypeError) as error:
        raise SettingsError(f"Cannot use {path} as a strategy: {error}.") from error


def describe(error: BaseException) -> str:
    """An exception in one line, with the place in the user's code."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if _is_users(frame.filename)]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{place}"


def turn_of(entry: Estimator) -> AbstractContextManager[object]:
    """Where tasks run on threads, users' code runs in one at a time, since it may not be safe in more."""
    return nullcontext() if entry.is_built_in else _ONE_AT_A_TIME


@contextmanager
def named_failures() -> Iterator[None]:
    """Whatever an estimator raises fails that strategy alone."""
    try:
        yield
    except (EstimationError, MemoryError):
        raise
    except BacktestError as error:
        raise EstimationError(str(error)) from error
    except (Exception, SystemExit) as error:
        raise EstimationError(f"it raised {describe(error)}") from error
