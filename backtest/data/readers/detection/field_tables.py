"""Detect wide tables in which each asset has its own fields, such as a close and a cap."""

import re
from collections import defaultdict

from backtest.core.errors import DataError, counted
from backtest.data.fields import BAR_FIELDS
from backtest.data.observed import Meaning
from backtest.data.options import ImportOptions
from backtest.data.readers.cells.currencies import currencies_among
from backtest.data.readers.cells.header import Header
from backtest.data.readers.cells.names import identifier
from backtest.data.readers.detection.bars import choose_bars, opening_weekdays
from backtest.data.readers.detection.choice import Fields, choose_cap, choose_value
from backtest.data.readers.detection.labels import find_labels
from backtest.data.readers.detection.layout import CAP, DATE, VALUE, AssetColumns, Layout
from backtest.data.readers.files.sheets import cell

_DEAD = re.compile(r"(?i)\b(dead\b|delist)")


def detect_fields(header: Header, dates: list[int], options: ImportOptions, wants_caps: bool) -> Layout | None:
    """None unless the headings give both an asset and a field."""
    labels = find_labels(header, dates[0], options.value_column)
    if labels is None:
        return None
    groups: dict[tuple[int, str], Fields] = defaultdict(dict)
    for at, label in labels.by_column.items():
        groups[label.date, label.asset][at] = label.field

    rows = header.first_rows(dates[0])
    series = []
    examples: dict[Meaning, str] = {}
    cap_scales = set()
    for (date, asset), fields in groups.items():
        source = f"{header.sheet.name} ({asset})"
        caps, cap_scale = choose_cap(source, fields, labels.vendor, options)
        if caps:
            cap_scales.add(cap_scale)
        if not wants_caps:
            value, meaning = choose_value(source, fields, rows, labels.vendor, options)
        elif caps:
            value = caps[0]
            meaning = Meaning()
        else:
            raise DataError(f"{source} has no field of market caps.")
        examples[meaning] = f"'{fields[value]}' for {asset}"
        is_dead = bool(_DEAD.search(labels.by_column[value].description))
        bars = {} if wants_caps or options.no_bars else choose_bars(fields, value, labels.vendor)
        series.append(AssetColumns(identifier(asset), date, value, next(iter(caps), None), is_dead, bars))
    if len({(one.kind, one.is_log, one.is_excess) for one in examples}) > 1 or len(cap_scales) > 1:
        raise DataError(
            f"{header.sheet.name} mixes {' with '.join(examples.values())}. Give every asset the same fields."
        )
    return Layout(
        header=Header(header.sheet, header.row, [cell(header.cells, at) for at in range(header.sheet.width)]),
        shape=f"fields of {counted(len(series), 'asset')}",
        roles={
            DATE: list(dict.fromkeys([*dates, *(one.date for one in series)])),
            VALUE: [] if wants_caps else [one.value for one in series],
            CAP: [one.cap for one in series if one.cap is not None],
            **{
                name: [one.bars[name] for one in series if one.bars.get(name, one.value) != one.value]
                for name in BAR_FIELDS
            },
        },
        meaning=max(examples, key=lambda one: (one.lacks_dividends, not one.is_adjusted)),  # the worst
        vendor=labels.vendor,
        series=series,
        cap_scale=max(cap_scales, default=1.0),
        labels={at: label.field for at, label in labels.by_column.items()},
        cap_currencies=currencies_among(labels.by_column[one.cap].currency for one in series if one.cap is not None),
        opening_weekdays=opening_weekdays((label.field for label in labels.by_column.values()), labels.vendor),
    )
