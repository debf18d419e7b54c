"""What every way of running tasks shares.

A task is `function(shared, argument)`. It is pure and runs with one BLAS thread, so its result does not
depend on where or when it runs.
"""

import sys
from collections.abc import Callable, Generator, Iterator
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

TaskFunction = Callable[[Any, Any], Any]
Numbered = Iterator[tuple[int, Any]]
Results = Generator[tuple[int, Any], None, None]


def one_thread(user_api: str | None = None) -> Any:
    """Limit BLAS and OpenMP, or the one named, to one thread until the returned context exits."""
    return _thread_pools(len(sys.modules)).limit(limits=1, user_api=user_api)


@cache
def _thread_pools(_module_count: int) -> ThreadpoolController:
    """Finding the libraries takes milliseconds, so look again only after an import."""
    return ThreadpoolController()
