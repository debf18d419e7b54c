"""An estimator with its parameters chosen, and how users name one."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from backtest.core.digests import digest
from backtest.core.errors import SettingsError, unknown
from backtest.core.time.spans import Frequency
from backtest.strategies import plugins
from backtest.strategies.parameters import Between, Parameter, guess_value, spell
from backtest.strategies.registry import AssetFit, Estimator, registered

# 'ew,poet:k=3', or a list of names, functions and scikit-learn estimators, or a dict of them by label.
StrategyChoice = str | Iterable[Any] | Mapping[str, Any]

# Every strategy takes these, in place of the run's, unless its estimator has a parameter of the same name.
COMMON_PARAMETERS = {
    "frequency": Parameter("frequency", Frequency, None),
    "window": Parameter("window", str, None),
    "seed": Parameter("seed", Annotated[int, Between(0, 2**32 - 1)], None),
}


@dataclass(frozen=True)
class Strategy:
    label: str
    estimator: Estimator
    arguments: Mapping[str, Any] = field(default_factory=dict)
    fit: AssetFit | None = None
    frequency: Frequency | None = None
    window: str | None = None
    seed: int | None = None

    @cached_property
    def inputs(self) -> set[str]:
        """What it declares that it reads. Bars come with the daily returns that they describe."""
        declared = {*self.estimator.needs, *self.estimator.uses}
        return declared | {"daily"} if "bars" in declared else declared

    @property
    def reads_every_frequency(self) -> bool:
        return "daily" in self.inputs

    @property
    def reads_history(self) -> bool:
        return self.reads_every_frequency or self.estimator.history is not None

    @cached_property
    def reads_attributes(self) -> bool:
        return "caps" in self.inputs or not self.estimator.is_built_in

    @property
    def parameters(self) -> dict[str, str]:
        """The value of each of the estimator's parameters, defaults included."""
        chosen = {**(vars(self.fit) if self.fit else {}), **self.arguments}
        return {name: spell(chosen.get(name, one.default)) for name, one in self.estimator.parameters.items()}

    @property
    def settings(self) -> dict[str, str]:
        """`parameters`, and those of frequency, window and seed that are its own."""
        own = {name: getattr(self, name) for name in COMMON_PARAMETERS}
        return self.parameters | {name: spell(value) for name, value in own.items() if value is not None}

    @property
    def files(self) -> list[Path]:
        """Those that its parameters name."""
        return [value for value in self.arguments.values() if isinstance(value, Path)]

    @cached_property
    def fingerprint(self) -> str:
        """Changes whenever the strategy's code or parameters do, or a file that they name."""
        entry = self.estimator
        chosen = self.parameters, self.seed, [digest(file.read_bytes()) for file in self.files if file.is_file()]
        if entry.is_built_in:
            return digest(entry.name, chosen)
        import cloudpickle

        # Pickling by value catches the globals and closures that a function reads.
        try:
            pickled = cloudpickle.dumps((entry.function, self.fit))
        except Exception as error:
            raise SettingsError(f"{self.label} cannot be sent to worker processes: {error}.") from error
        declared = entry.name, entry.summary, entry.gives, entry.ignores_risk
        return digest(declared, chosen, entry.source or plugins.own_source(), pickled)


def choose_strategies(choice: StrategyChoice, extra: Mapping[str, Estimator]) -> list[Strategy]:
    """Turn what the user named into strategies. `extra` holds the plug-ins' estimators."""
    known = registered() | dict(extra)
    if isinstance(choice, Mapping):
        chosen = [replace(_strategy(item, known, label), label=label) for label, item in choice.items()]
    else:
        items = choice if isinstance(choice, Iterable) and not isinstance(choice, str) else [choice]
        specs = [spec for item in items for spec in (split_specs(item, known) if isinstance(item, str) else [item])]
        chosen = [_strategy(spec, known) for spec in specs]
    if not chosen:
        raise SettingsError("No strategy is named. `backtest strategies` lists them.")
    label, count = Counter(strategy.label for strategy in chosen).most_common(1)[0]
    if count > 1:
        raise SettingsError(f"The strategy '{label}' is named twice. Drop one, or label it: 'Other={label}'.")
    return chosen


def split_specs(text: str, known: Mapping[str, Estimator]) -> list[str]:
    """Commas part strategies, except that 'poet:k=3,c=1' continues a parameter list."""
    specs: list[str] = []
    for part in filter(None, map(str.strip, text.split(","))):
        if specs and ":" in specs[-1] and _is_parameter(part, specs[-1], known):
            specs[-1] += f":{part}"
        else:
            specs.append(part)
    return specs


def _is_parameter(part: str, before: str, known: Mapping[str, Estimator]) -> bool:
    """Whether 'a=b' sets a parameter of the strategy before it, and does not label the strategy b."""
    label, spec = _labelled(part, known)
    if label is None:
        return False
    owner = known.get(_labelled(before, known)[1].partition(":")[0].strip())
    name = spec.partition(":")[0].strip()
    names_strategy = name in known or name.lower() in known or name.startswith(plugins.SKLEARN_PACKAGES)
    return (owner is not None and label in owner.parameters) or not (
        names_strategy or name in plugins.published_names()
    )


def _labelled(spec: str, known: Mapping[str, Estimator]) -> tuple[str | None, str]:
    """The label of 'LABEL=name:key=value', if it has one, and the rest."""
    head = spec.partition(":")[0]
    if "=" not in head or head.strip() in known:
        return None, spec
    label, _, rest = spec.partition("=")
    if not label.strip():
        raise SettingsError(f"'{spec}' needs a label before its =, as in 'SF 1y=sf-nl-lw:window=252d'.")
    return label.strip(), rest


def _strategy(item: Any, known: Mapping[str, Estimator], label: str | None = None) -> Strategy:
    if isinstance(item, str):
        return _from_text(item, known)
    if hasattr(item, "fit") and not isinstance(item, type):
        entry = plugins.from_sklearn(item)
    elif callable(item) and not isinstance(item, type):
        entry = plugins.from_function(item, label and "unnamed")
    else:
        raise SettingsError(f"{item!r} is not a strategy name, a function or an estimator object.")
    return Strategy(entry.name, entry, fit=entry.fit)


def _from_text(text: str, known: Mapping[str, Estimator]) -> Strategy:
    label, spec = _labelled(text, known)
    name, *assignments = (part.strip() for part in re.split(r"(?<!=[A-Za-z]):|:(?![\\/])", spec))  # but not C:\\
    if bad := [one for one in assignments if "=" not in one]:
        raise SettingsError(f"'{bad[0]}' in '{spec}' needs a value. Write parameters as poet:k=3:c=1.")
    given = {key.strip(): value.strip() for key, _, value in (one.partition("=") for one in assignments)}
    suffix = "".join(f":{key}={value}" for key, value in given.items())
    if name.startswith(plugins.SKLEARN_PACKAGES):
        own = {key: guess_value(given.pop(key)) for key in list(given) if key not in COMMON_PARAMETERS}
        entry = plugins.sklearn_by_name(name, own)
    else:
        entry = find_estimator(name, known)
    parameters, values = COMMON_PARAMETERS | entry.parameters, {}
    for key, value in given.items():
        key = key if key in parameters else key.lower().replace("-", "_")
        if key not in parameters:
            raise unknown(f"{entry.name} parameter", key, parameters)
        values[key] = parameters[key].parse(value, entry.name)
    common = {key: values.pop(key) for key in COMMON_PARAMETERS if key in values and key not in entry.parameters}
    for_fit = {key: values.pop(key) for key in entry.fit_parameters if key in values}
    fit: Any = entry.fit
    return Strategy(label or entry.name + suffix, entry, values, replace(fit, **for_fit) if fit else None, **common)


def find_estimator(name: str, known: Mapping[str, Estimator]) -> Estimator:
    entry = known.get(name) or known.get(name.lower())
    if entry and entry.is_built_in:
        return entry
    published = plugins.published_names()
    if name in published:
        return plugins.load_published(name)
    if entry:
        return entry
    raise unknown("strategy", name, [*known, *published])
