"""How users write best, mix and auto."""

import time

import pytest

from backtest import estimator, list_strategies
from backtest.core.errors import SettingsError
from backtest.strategies.naming import choose_strategies


def members(text):
    return {one.label: [member.label for member in one.members] for one in choose_strategies(text, {})}


def test_candidates_labels_and_parameters():
    assert members("lw, Best( lw , poet:k=1|3,c=1|2 ),M=mix(P=poet:k=1|3,oas,oas):memory=2y,seed=3,A=auto,ew") == {
        "lw": [],
        "best(lw,poet:k=1|3:c=1|2)": ["lw", "poet:k=1:c=1", "poet:k=1:c=2", "poet:k=3:c=1", "poet:k=3:c=2"],
        "M": ["P:k=1", "P:k=3", "oas"],
        "A": [],
        "ew": [],
    }
    assert list(members("poet:k=2,B=best(lw,oas),poet:k=3,auto")) == ["poet:k=2", "B", "poet:k=3", "auto"]


def test_a_label_may_have_brackets():
    assert members("best (1y)=lw,mix(old)=oas,LW (5y)=lw") == {"best (1y)": [], "mix(old)": [], "LW (5y)": []}


def test_a_combinations_window_goes_to_members_without_one():
    [mix] = choose_strategies("mix(lw,oas:window=24,qis:frequency=daily):window=36", {})
    assert [member.window for member in mix.members] == ["36", "24", None]


def test_the_text_gives_the_same_strategy_again():
    for one in choose_strategies("A=poet:k=2,c=1,B=best(X=lw,poet:k=1|3):memory=2y,auto", {}):
        assert choose_strategies({one.label: one.text}, {}) == [one]


@pytest.mark.parametrize(
    ("marked", "message"),
    [
        ("lw,best»(lw,oas", "never closed"),
        ("best(lw,oas)»)", "After the closing bracket"),
        ("best(lw,oas) »qis", "After the closing bracket"),
        ("best(»)", "member is missing"),
        ("mix(lw,»,oas)", "member is missing"),
        ("mix(lw,»)", "member is missing"),
        ("mix(nl-lw,»lww)", "Did you mean 'lw'"),
        ("mix(lw,»poet:k=1|x)", "k must be"),
        ("mix(lw,poet:»k=1||3)", "value of k is missing"),
        ("mix(lw,poet:»k)", "value of k is missing"),
        ("mix(lw»|oas)", "Commas part the members"),
        ("mix(lw,»best(oas,qis))", "cannot be members"),
        ("mix(lw,»auto)", "cannot be members"),
        ("best(lw,»ew)", "must give a covariance"),
        ("best(A=lw,»A=oas)", "Two members are labelled 'A'"),
        ("bets»(lw", "Only best and mix"),
        ("auto»(lw)", "Only best and mix"),
        ("oas»)", "closes nothing"),
        ("»=best(lw)", "label is missing"),
    ],
)
def test_a_mistake_is_marked_where_it_stands(marked, message):
    text = marked.replace("»", "")
    with pytest.raises(SettingsError, match=message) as refusal:
        choose_strategies(text, {})
    assert str(refusal.value).splitlines()[-2:] == [f"  {text}", "  " + " " * marked.index("»") + "^"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("poet:k=1|3", r"only inside best or mix, as in 'best\(poet:k=1\|3\)'"),
        ("mix", "members in brackets"),
        ("best(lw,oas):memory=1y|2y", "only a member can have those"),
        ("auto:window=60|120", "one auto for each value"),
    ],
)
def test_candidates_and_members_need_a_call(text, message):
    with pytest.raises(SettingsError, match=message):
        choose_strategies(text, {})


def test_too_many_candidates_are_refused_at_once():
    values = "|".join(map(str, range(1, 1001)))
    started = time.process_time()
    with pytest.raises(SettingsError, match="1,000,000,000 members, and the limit is 64"):
        choose_strategies(f"best(poet:k={values}:c={values}:seed={values})", {})
    assert time.process_time() - started < 1
    assert len(choose_strategies(f"best(poet:k={'|'.join(map(str, range(1, 65)))})", {})[0].members) == 64


def test_the_names_are_listed_and_taken():
    assert {"best", "mix", "auto"} <= set(list_strategies().index)
    with pytest.raises(SettingsError, match="built-in"):
        estimator("mix")(lambda window: None)
