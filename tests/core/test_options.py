import jax.numpy as jnp
import pytest
from hypothesis import given
from hypothesis import strategies as st

from intrigue import UsageError
from intrigue.core.options import Schedule, checked, parse_steps, value_at


@pytest.mark.parametrize("text", ["500000", "500k", "500K", "0.5M", "5e5", "500_000", " 500k ", 500_000, 5e5])
def test_step_counts(text):
    assert parse_steps(text) == 500_000


@pytest.mark.parametrize("text", ["", "-5", "1.5", "1e999", "nan", "5 k", "5kk", "1,000", True, None])
def test_what_is_no_step_count(text):
    with pytest.raises(ValueError, match="whole number of steps"):
        parse_steps(text)


@given(st.integers(0, 10**12))
def test_step_counts_are_exact(steps):
    assert parse_steps(f"{steps:_}") == parse_steps(f"{steps // 1000}.{steps % 1000:03}k") == steps


def test_a_schedule_is_linear_between_its_points_and_level_beyond():
    schedule = checked("weight", [["1k", 2], [3000, 0]], Schedule)
    assert value_at(schedule, jnp.array([0.0, 1000, 2000, 3000, 9000])).tolist() == [2, 2, 1, 0, 0]


@pytest.mark.parametrize("schedule", [[], [[5, 1], [5, 0]], [[0, -1]], [1, 2], float("nan"), "fast"])
def test_a_bad_schedule_is_named(schedule):
    with pytest.raises(UsageError, match=r"^weight cannot be"):
        checked("weight", schedule, Schedule)
