import contextlib
from pathlib import Path

import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from support import spec_of

from intrigue import UsageError
from intrigue.bonuses import RND, Counts, FirstVisit, NoBonus, NovelD, parse
from intrigue.bonuses.expression import describe, resolve

leaves = st.sampled_from(
    [RND(), RND(keys=["a'b"], hidden=[3, 4]), Counts(scope="global"), FirstVisit(), NovelD(alpha=0)]
)
bonuses = st.recursive(
    leaves,
    lambda inner: st.one_of(
        st.builds(lambda a, b: a + b, inner, inner),
        st.builds(lambda a, b: a * b, inner, inner),
        st.builds(lambda factor, a: factor * a, st.floats(-9, 9), inner),
    ),
    max_leaves=5,
)


def test_text_means_what_the_python_operators_do():
    assert parse(" rnd + 0.1*counts(scope='global')*first_visit") == RND() + 0.1 * Counts(scope="global") * FirstVisit()
    assert parse("(rnd+counts)*2") == 2 * (RND() + Counts()) != RND() + 2 * Counts()
    assert parse("none") == NoBonus()


@given(bonuses, st.booleans())
def test_a_description_parses_back(bonus, with_defaults):
    assert parse(describe(bonus, with_defaults)) == bonus


@pytest.mark.parametrize("text", ["auto*rnd", "rnd+auto", "0.5*auto+auto*auto"])
def test_a_resolved_auto_parses_back(text):
    resolved = resolve(parse(text), spec_of(spaces.Discrete(3)))
    assert parse(describe(resolved)) == resolved != parse(text)


@given(st.lists(st.sampled_from([*"()+*-,=[]'.1 ", "rnd", "counts", "keys", "bins", "None", "\0", "1e999"])))
def test_any_text_is_a_bonus_or_a_usage_error(tokens):
    with contextlib.suppress(UsageError):
        assert describe(parse("".join(tokens)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rdn", "Did you mean 'rnd'"),
        ("counts(scop='global')", "Did you mean 'counts.scope'"),
        ("counts(scope='all')", "counts.scope cannot be 'all': choose from episodic, global"),
        ("counts(scope=global)", "text in quotes"),
        ("rnd(learning_rate=-1)", "rnd.learning_rate cannot be -1"),
        ("rnd(3)", "keyword arguments"),
        ("none(x=1)", "takes no arguments"),
        ("rnd + 1", "Cannot read"),
        ("3", "Cannot read"),
        ("", "Cannot read"),
        ("+".join(["rnd"] * 200), "too many parts"),
        ("(" * 5000, "Shorten it"),
    ],
    ids=range(12),
)
def test_mistakes_are_named(text, message):
    with pytest.raises(UsageError, match=message):
        parse(text)


@pytest.mark.parametrize("text", ["open('touched', 'w')", "rnd(keys=open('touched', 'w'))"])
def test_text_is_never_evaluated(text):
    with pytest.raises(UsageError):
        parse(text)
    assert not Path("touched").exists()
