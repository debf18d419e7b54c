"""The `backtest` command: a thin layer over the Python API. Each command imports only what it needs."""

import gc
import logging
import os
import sys
import warnings

from backtest.core.errors import BacktestError, StrategyFailedWarning
from backtest.core.invocation import carrying_out

_COLLECT_EVERY = 100_000  # allocations; collecting during imports costs a tenth of a short command


def main(arguments: list[str] | None = None) -> None:
    # Work is spread over processes, so BLAS threads would only spin while they start.
    for variable in ("OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ.setdefault(variable, "1")
    gc.set_threshold(_COLLECT_EVERY)
    from backtest.cli.app import app

    log = logging.getLogger("backtest")
    handler = logging.StreamHandler(sys.stderr)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        with (
            carrying_out(sys.argv[1:] if arguments is None else arguments),
            warnings.catch_warnings(action="ignore", category=StrategyFailedWarning),  # commands print these
        ):
            app(arguments, prog_name="backtest")
    except BacktestError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except MemoryError:
        _fail("Out of memory. Use fewer assets, months or --jobs.")
    finally:
        log.removeHandler(handler)
        gc.freeze()  # spares the last collection at exit


def _fail(message: str) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(1)
