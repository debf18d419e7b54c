"""Options, each declared once with its type, default, bounds and help.

The command line, the API's signatures, study files and saved records all derive from the declarations.
Nothing here imports much until a value is converted, so that `backtest --help` and workers start quickly.
"""

from backtest.core.options.conversion import Unsuitable, convert
from backtest.core.options.declaration import Options, declared, fields_of, flag_of, option
from backtest.core.options.kinds import Between, Fraction, Reading, alternatives, spell
from backtest.core.options.signatures import Function, takes, with_parameters

__all__ = [
    "Between",
    "Fraction",
    "Function",
    "Options",
    "Reading",
    "Unsuitable",
    "alternatives",
    "convert",
    "declared",
    "fields_of",
    "flag_of",
    "option",
    "spell",
    "takes",
    "with_parameters",
]
