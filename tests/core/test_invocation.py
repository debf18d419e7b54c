import pytest

from backtest.core.invocation import carrying_out, current_command


@pytest.mark.parametrize(
    ("arguments", "recorded"),
    [
        (["run", "my store", "-s", "poet:k=3,ew"], "backtest run 'my store' -s poet:k=3,ew"),
        (["--scheduler", "tcp://me:pw@host:1", "--top", "5"], "backtest --scheduler HIDDEN --top 5"),
        (["--scheduler=tcp://host:1"], "backtest --scheduler=HIDDEN"),
        (["-s", "mine:api_key=abc:k=3,ew"], "backtest -s mine:api_key=HIDDEN:k=3,ew"),
        (["-s", "mine:db=sql://me:p@ss@host/x"], "backtest -s mine:db=sql://HIDDEN@host/x"),
    ],
)
def test_a_command_is_recorded_without_secrets(arguments, recorded):
    with carrying_out(arguments):
        assert current_command() == recorded
    assert current_command() is None
