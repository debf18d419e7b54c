"""An estimator with its parameters chosen, and how users name one."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.digests import digest
from backtest.core.errors import EstimationError, SettingsError, unknown
from backtest.strategies import plugins
from backtest.strategies.covariance import Covariance, Dense, Precision, symmetric
from backtest.strategies.parameters import guess_value, spell
from backtest.strategies.registry import AssetFit, Estimator, registered
from backtest.strategies.window import Window

# 'ew,poet:k=3', or a list of names, functions and scikit-learn estimators, or a dict of them by label.
StrategyChoice = str | Iterable[Any] | Mapping[str, Any]


@dataclass(frozen=True)
class Strategy:
    label: str
    estimator: Estimator
    arguments: Mapping[str, Any] = field(default_factory=dict)
    fit: AssetFit | None = None

    @property
    def inputs(self) -> set[str]:
        return {*self.estimator.needs, *self.estimator.uses}

    @property
    def settings(self) -> dict[str, str]:
        """Every parameter's value, defaults included."""
        chosen = {**(vars(self.fit) if self.fit else {}), **self.arguments}
        return {name: spell(chosen.get(name, one.default)) for name, one in self.estimator.parameters.items()}

    @cached_property
    def fingerprint(self) -> str:
        """Changes whenever the strategy's code or parameters do."""
        entry = self.estimator
        if entry.is_built_in:
            return digest(entry.name, self.settings)
        import cloudpickle

        # Pickling by value catches the globals and closures that a function reads.
        try:
            pickled = cloudpickle.dumps(entry.function)
        except Exception as error:
            raise SettingsError(f"{self.label} cannot be sent to worker processes: {error}.") from error
        return digest(
            entry.name, entry.summary, entry.gives, self.settings, entry.source or plugins.own_source(), pickled
        )

    def estimate(self, window: Window) -> Covariance | Floats:
        """The estimator's checked output: a covariance, or weights that sum to one."""
        entry = self.estimator
        try:
            output = entry.function(window, **self.arguments)
            if isinstance(output, Covariance):
                return output
            values = _in_asset_order(output, window)
        except EstimationError:
            raise
        except (Exception, SystemExit) as error:
            raise EstimationError(f"it raised {plugins.describe(error)}") from error
        assets = window.returns.shape[1]
        shape = (assets,) if entry.gives == "weights" else (assets, assets)
        if values.shape != shape and not values.size == assets == 1:
            raise EstimationError(f"it returned shape {values.shape}, where {shape} was expected")
        values = values.reshape(shape)
        if not np.isfinite(values).all():
            raise EstimationError("it returned NaN or infinite values")
        if entry.gives == "weights":
            if abs(values.sum() - 1) > 1e-8:
                raise EstimationError(f"its weights sum to {values.sum():.6g}, not 1")
            return values
        if np.abs(values - values.T).max() > 1e-6 * np.abs(values).max():
            raise EstimationError("it returned a matrix that is not symmetric")
        return (Precision if entry.gives == "precision" else Dense)(symmetric(values))


def _in_asset_order(output: Any, window: Window) -> Floats:
    """A pandas result that is labelled by asset may come in any order."""
    if output is None:
        raise EstimationError("it returned nothing")
    if hasattr(output, "reindex") and set(output.index) == set(window.assets):
        output = output.loc[window.assets] if output.ndim == 1 else output.loc[window.assets, window.assets]
    return np.array(output, dtype=float)


def choose_strategies(choice: StrategyChoice, extra: Mapping[str, Estimator]) -> list[Strategy]:
    """Turn what the user named into strategies. `extra` holds the plug-ins' estimators."""
    known = registered() | dict(extra)
    if isinstance(choice, Mapping):
        chosen = [replace(_strategy(item, known, label), label=label) for label, item in choice.items()]
    else:
        items = choice if isinstance(choice, Iterable) and not isinstance(choice, str) else [choice]
        specs = [spec for item in items for spec in (_split(item, known) if isinstance(item, str) else [item])]
        chosen = [_strategy(spec, known) for spec in specs]
    if not chosen:
        raise SettingsError("No strategy is named. `backtest strategies` lists them.")
    label, count = Counter(strategy.label for strategy in chosen).most_common(1)[0]
    if count > 1:
        raise SettingsError(f"The strategy '{label}' is named twice. Drop one.")
    return chosen


def _split(text: str, known: Mapping[str, Estimator]) -> list[str]:
    """Commas part strategies, except that 'poet:k=3,c=1' continues a parameter list."""
    specs: list[str] = []
    for part in filter(None, map(str.strip, text.split(","))):
        name = part.partition(":")[0]
        if specs and ":" in specs[-1] and "=" in name and name not in known:
            specs[-1] += f":{part}"
        else:
            specs.append(part)
    return specs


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


def _from_text(spec: str, known: Mapping[str, Estimator]) -> Strategy:
    name, *assignments = (part.strip() for part in spec.split(":"))
    if bad := [text for text in assignments if "=" not in text]:
        raise SettingsError(f"'{bad[0]}' in '{spec}' needs a value. Write parameters as poet:k=3:c=1.")
    given = {key.strip(): text.strip() for key, _, text in (one.partition("=") for one in assignments)}
    suffix = "".join(f":{key}={text}" for key, text in given.items())
    if name.startswith(plugins.SKLEARN_PACKAGES):
        entry = plugins.sklearn_by_name(name, {key: guess_value(text) for key, text in given.items()})
        return Strategy(name + suffix, entry)
    entry = find_estimator(name, known)
    parameters, values = entry.parameters, {}
    for key, text in given.items():
        key = key if key in parameters else key.lower().replace("-", "_")
        if key not in parameters:
            raise unknown(f"{entry.name} parameter", key, parameters)
        values[key] = parameters[key].parse(text, entry.name)
    for_fit = {key: values.pop(key) for key in entry.fit_parameters if key in values}
    fit: Any = entry.fit
    return Strategy(entry.name + suffix, entry, values, replace(fit, **for_fit) if fit else None)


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
