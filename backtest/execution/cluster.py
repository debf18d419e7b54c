"""Run tasks on a Dask cluster. Workers need the same release of this package, and no shared disk."""

import pickle
import uuid
from contextlib import suppress
from itertools import islice
from typing import Any

import cloudpickle

from backtest.core.errors import BacktestError, SettingsError
from backtest.execution.fingerprint import code_fingerprint
from backtest.execution.tasks import Numbered, Results, TaskFunction, one_thread

try:
    from distributed import Client, KilledWorker, WorkerPlugin, as_completed, get_worker
except ImportError:
    raise SettingsError('--scheduler needs Dask. In the checkout, run: pip install ".[dask]"') from None

_TIMEOUT_SECONDS = 15
_TASKS_PER_THREAD = 2  # one in reserve hides the round trip


class _SharedData(WorkerPlugin):
    """The scheduler keeps this and hands it to every worker, including ones that join later."""

    def __init__(self, shared: Any) -> None:
        self.payload = cloudpickle.dumps(shared)
        self.code = code_fingerprint()

    def setup(self, worker: Any) -> None:
        self.shared = pickle.loads(self.payload)


def execute_on_cluster(function: TaskFunction, shared: Any, tasks: Numbered, address: str) -> Results:
    """Yield (index of the task, result) in order of completion."""
    try:
        client = Client(address, timeout=_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SettingsError(f"No Dask scheduler answers at {address}. Check --scheduler.") from error
    name = f"gmv-backtest-{uuid.uuid4().hex}"
    running = as_completed(loop=client.loop)

    def top_up() -> None:
        # A bounded queue keeps finished results from piling up in the cluster's memory.
        room = _TASKS_PER_THREAD * (sum(client.nthreads().values()) + 1) - running.count()
        for index, task in islice(tasks, max(room, 0)):
            call = cloudpickle.dumps((function, index, task))
            running.add(client.submit(_work, name, call, pure=False, priority=-index))

    with client:
        try:
            client.register_plugin(_SharedData(shared), name=name)
            top_up()
            for future in running:
                yield pickle.loads(future.result())
                top_up()
        except (KilledWorker, OSError) as error:
            raise BacktestError(f"The cluster failed: {error} Repeat the command to resume.") from error
        finally:
            with suppress(Exception):
                client.unregister_worker_plugin(name)


def _work(name: str, call: bytes) -> bytes:
    """Tasks and results travel as pickles, since Dask would rebuild their containers as plain tuples and dicts."""
    data: Any = get_worker().plugins[name]
    if data.code != code_fingerprint():
        raise SettingsError("A Dask worker has other versions of gmv-backtest or its libraries. Match them.")
    one_thread()  # never restored: other tasks share this process
    function, index, task = pickle.loads(call)
    return cloudpickle.dumps((index, function(data.shared, task)))
