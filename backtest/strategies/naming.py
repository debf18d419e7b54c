"""From what users name, in text or as objects, to strategies."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from backtest.core.errors import SettingsError, unknown
from backtest.core.invocation import without_secrets
from backtest.strategies import expressions, plugins
from backtest.strategies.parameters import guess_value
from backtest.strategies.registry import DataAtHand, Estimator, combinations, registered
from backtest.strategies.strategy import COMMON_PARAMETERS, Strategy

# 'ew,poet:k=3', or a list of names, functions and scikit-learn estimators, or a dict of them by label.
StrategyChoice = str | Iterable[Any] | Mapping[str, Any]

_LABELLED_FUNCTION = "unnamed"  # its estimator's name: the function's own might be that of a built-in


def choose_strategies(choice: StrategyChoice, extra: Mapping[str, Estimator]) -> list[Strategy]:
    """Turn what the user named into strategies. `extra` holds the plug-ins' estimators."""
    known = registered() | dict(extra)
    if isinstance(choice, Mapping):
        chosen = [replace(one_strategy(item, known, label), label=label) for label, item in choice.items()]
    else:
        items = choice if isinstance(choice, Iterable) and not isinstance(choice, str) else [choice]
        specs = [spec for item in items for spec in (split_specs(item, known) if isinstance(item, str) else [item])]
        chosen = [one_strategy(spec, known) for spec in specs]
    if not chosen:
        raise SettingsError("No strategy is named. `backtest strategies` lists them.")
    label, count = Counter(strategy.label for strategy in chosen).most_common(1)[0]
    if count > 1:
        raise SettingsError(f"The strategy '{label}' is named twice. Drop one, or label it: 'Other={label}'.")
    return chosen


def split_specs(text: str, known: Mapping[str, Estimator]) -> list[str]:
    """Commas part strategies, except inside 'best(a,b)', and where 'poet:k=3,c=1' continues a parameter list."""
    specs: list[str] = []
    for part in expressions.split_at_commas(text):
        if specs and ":" in expressions.without_members(specs[-1]) and _is_parameter(part, specs[-1], known):
            specs[-1] += f":{part}"
        else:
            specs.append(part)
    return specs


def _is_parameter(part: str, before: str, known: Mapping[str, Estimator]) -> bool:
    """Whether 'a=b' sets a parameter of the strategy before it, and does not label the strategy b."""
    label, spec = _labelled(part, known)
    if label is None or expressions.find_call(part):
        return False
    owner = known.get(_labelled(before, known)[1].partition(":")[0].strip())
    name = spec.partition(":")[0].strip()
    if owner is not None and label in owner.parameters:
        return True
    is_known = name in known or name.lower() in known or name.lower() in combinations()
    return not (is_known or name.startswith(plugins.SKLEARN_PACKAGES) or name in plugins.published_names())


def _labelled(spec: str, known: Mapping[str, Estimator]) -> tuple[str | None, str]:
    """The label of 'LABEL=name:key=value', if it has one, and the rest."""
    head = spec.partition(":")[0]
    if "=" not in head or head.strip() in known:
        return None, spec
    label, _, rest = spec.partition("=")
    if not label.strip():
        raise SettingsError(f"'{spec}' needs a label before its =, as in 'SF 1y=sf-nl-lw:window=252d'.")
    return label.strip(), rest


def one_strategy(item: Any, known: Mapping[str, Estimator], label: str | None = None) -> Strategy:
    """From text, a function or a scikit-learn estimator."""
    if isinstance(item, str):
        return _from_text(item, known)
    if hasattr(item, "fit") and not isinstance(item, type):
        entry = plugins.from_sklearn(item)
    elif callable(item) and not isinstance(item, type):
        entry = plugins.from_function(item, _LABELLED_FUNCTION if label else None)
    else:
        raise SettingsError(f"{item!r} is not a strategy name, a function or an estimator object.")
    return Strategy(entry.name, entry, fit=entry.fit)


def _from_text(text: str, known: Mapping[str, Estimator]) -> Strategy:
    call = expressions.find_call(text)
    if call:
        return _combination(call, known)
    label, spec = _labelled(text, known)
    strategy = _with_parameters(spec, known)
    if strategy.is_combination and not strategy.estimator.members_for:
        name = strategy.estimator.name
        raise SettingsError(f"{name} needs its members in brackets, as in '{name}(lw,poet:k=1|3|5)'.")
    return replace(strategy, label=without_secrets(label or strategy.label), text=spec.strip())


def _combination(call: expressions.Call, known: Mapping[str, Estimator]) -> Strategy:
    """'best(a,b):parameters', with a member for each candidate."""
    members: dict[str, Strategy] = {}
    specs = split_specs(call.members, known)
    for spec, candidates in zip(specs, expressions.candidates_of(specs, call), strict=True):
        for candidate in candidates:
            try:
                member = _member(candidate, known)
            except SettingsError as error:
                raise call.error_at(spec, str(error)) from None
            same = members.setdefault(member.label, member)
            if (same.estimator.name, same.settings) != (member.estimator.name, member.settings):
                raise call.error_at(spec, f"Two members are labelled '{member.label}'. Rename one.")
    whole = _with_parameters(call.name + call.parameters, known)
    written = f"{call.name}({','.join(specs)}){whole.label.removeprefix(call.name)}"
    labelled = replace(whole, label=without_secrets(call.label or written), text=written)
    return _with_members(labelled, members.values())


def _member(candidate: expressions.Candidate, known: Mapping[str, Estimator]) -> Strategy:
    member = _from_text(candidate.text, known)
    if member.is_combination:
        raise SettingsError(expressions.NO_NESTING)
    if member.estimator.gives == "weights":
        raise SettingsError(f"{member.label} gives weights, and a member must give a covariance. Run it on its own.")
    has_label = _labelled(candidate.text, known)[0] is not None
    return replace(member, label=without_secrets(member.label + candidate.suffix)) if has_label else member


def _with_members(whole: Strategy, members: Iterable[Strategy]) -> Strategy:
    """A combination's frequency, window and seed go to the members that have none of their own."""

    def inheriting(member: Strategy) -> Strategy:
        unset = [name for name in COMMON_PARAMETERS if getattr(member, name) is None]
        if member.frequency not in (None, whole.frequency) and "window" in unset:
            unset.remove("window")  # a span for one frequency seldom suits another
        return replace(member, **{name: getattr(whole, name) for name in unset})

    return replace(whole, members=tuple(map(inheriting, members)))


def with_members_for(strategy: Strategy, data: DataAtHand) -> Strategy:
    """`auto`, with the members that suit the data. Any other strategy is returned as it is."""
    members_for = strategy.estimator.members_for
    return _with_members(strategy, choose_strategies(members_for(data), {})) if members_for else strategy


def _with_parameters(spec: str, known: Mapping[str, Estimator]) -> Strategy:
    """From 'name:key=value'."""
    name, *assignments = expressions.split_at_colons(spec)
    given = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise SettingsError(f"'{assignment}' in '{spec}' needs a value. Write parameters as poet:k=3:c=1.")
        given[key.strip()] = value.strip()
    suffix = "".join(f":{key}={value}" for key, value in given.items())
    if name.startswith(plugins.SKLEARN_PACKAGES):
        own = {key: guess_value(value) for key, value in given.items() if key not in COMMON_PARAMETERS}
        given = {key: value for key, value in given.items() if key not in own}
        entry = plugins.sklearn_by_name(name, own)
    else:
        entry = _find_estimator(name, known)
    values = _parsed(given, entry, spec)
    common = {key: values.pop(key) for key in COMMON_PARAMETERS if key in values and key not in entry.parameters}
    for_fit = {key: values.pop(key) for key in entry.fit_parameters if key in values}
    fit: Any = entry.fit
    return Strategy(entry.name + suffix, entry, values, replace(fit, **for_fit) if fit else None, **common)


def _parsed(given: Mapping[str, str], entry: Estimator, spec: str) -> dict[str, Any]:
    """The values of the estimator's parameters and the common ones, from their texts in `spec`."""
    parameters = COMMON_PARAMETERS | entry.parameters
    values = {}
    for key, value in given.items():
        key = key if key in parameters else key.lower().replace("-", "_")
        if key not in parameters:
            raise unknown(f"{entry.name} parameter", key, parameters)
        if "|" in value and entry.gives == "shares":
            raise SettingsError(
                f"'{key}={value}' lists candidates for {entry.name} itself, and only a member can have those. "
                f"Name one {entry.name} for each value."
            )
        try:
            values[key] = parameters[key].parse(value, entry.name)
        except SettingsError:
            if "|" not in value:
                raise
            raise SettingsError(
                f"'{value}' lists candidates, which work only inside best or mix, as in 'best({spec.strip()})'."
            ) from None
    return values


def _find_estimator(name: str, known: Mapping[str, Estimator]) -> Estimator:
    entry = known.get(name) or known.get(name.lower()) or combinations().get(name.lower())
    if entry and entry.is_built_in:
        return entry
    published = plugins.published_names()
    if name in published:
        return plugins.load_published(name)
    if entry:
        return entry
    expressions.refuse_stray_brackets(name)
    raise unknown("strategy", name, [*known, *combinations(), *published])
