import subprocess
import sys

import pytest

from tests.helpers import ROOT


@pytest.mark.parametrize(("module", "library"), [("engine.work.tasks", "pandas"), ("cli.app", "numpy")])
def test_workers_and_the_command_line_start_without_heavy_imports(module, library):
    code = f"import sys, backtest.{module}; sys.exit({library!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0
