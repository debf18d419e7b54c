"""Torch on one thread."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

import torch

_LOCK = Lock()
_found: list[int] = []  # the thread count that each open context found, the earliest first


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Sums then come out the same on any number of cores. Do not nest it.

    A thread that is new to torch starts from the count that any thread set last. So where contexts overlap, only the
    earliest has seen the user's own.
    """
    with _LOCK:
        _found.append(torch.get_num_threads())
        usual = _found[0]
        torch.set_num_threads(1)
    try:
        yield
    finally:
        with _LOCK:
            _found.pop()
            torch.set_num_threads(usual)
