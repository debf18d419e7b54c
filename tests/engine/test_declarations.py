from dataclasses import fields

import pytest

from backtest.engine.settings import ONLY_FOR_RUNS, Settings
from backtest.engine.settings.declaration import setting, term_of
from backtest.reports.comparison.terms import differences, terms_of


def terms(**options):
    return terms_of({"settings": Settings(**options).as_json(), "data_hash": "0" * 6})


@pytest.mark.parametrize(
    ("options", "topic", "words"),
    [
        ({"max_correlation": 0.5}, "universe", "assets correlated above 0.5 merged"),
        ({"factors": "Mkt-RF"}, "factors", "factors Mkt-RF"),
        ({"seed": 3}, "seed", "seed 3"),
        ({"seed": 3, "random": 20}, "universe", "20 random assets (seed 3)"),
        ({"expanding": True}, "window", "120-month expanding window"),
        ({"borrow_bps": 30}, "costs", "costs of 50 bp and 30 bp a year on short positions"),
        ({"long_only": True, "cost_aware": True}, "rules", "long only, cost-aware"),
        ({"accounting": "paper"}, "accounting", "the paper's accounting"),
    ],
)
def test_an_option_is_worded_under_its_topic(options, topic, words):
    assert differences([terms(), terms(**options)]) == [topic]
    assert terms(**options)[topic] == words


def test_only_options_that_leave_runs_comparable_go_unworded():
    unworded = {one.name for one in fields(Settings) if term_of(one) is None}
    assert unworded <= {"top", "start", "end", "score", "device", "decimal", "date_order", "weights"}


def test_an_option_must_say_what_it_affects():
    with pytest.raises(TypeError, match="affects"):
        setting(False, "Help.", term=None)


def test_a_run_older_than_an_option_had_its_default():
    saved = Settings().as_json()
    del saved["max_correlation"]
    assert terms_of({"settings": saved, "data_hash": "0" * 6}) == terms()


def test_one_portfolio_takes_costs_but_no_borrowing_fee():
    assert {"end", "borrow_bps", "accounting", "score"} <= set(ONLY_FOR_RUNS)
    assert not {"cost_bps", "start", "seed"} & set(ONLY_FOR_RUNS)
