import contextlib
import dataclasses
import re
import tomllib
from pathlib import Path

import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

from intrigue import UsageError
from intrigue.agents import A2C, DQN
from intrigue.bonuses import BONUSES, parse
from intrigue.core.options import dotted_keys
from intrigue.runs.layers import presets, read_assignments, read_config, read_preset
from intrigue.runs.settings import Settings

ROOT = Path(__file__).parents[2]
KEYS = dotted_keys(Settings)


def settings(*assignments):
    return Settings.from_table(read_assignments(assignments))


@pytest.mark.parametrize(
    ("assignment", "value"),
    [
        ("agent.learning_rate=3e-4", 3e-4),
        ("agent.learning_rate=.5", 0.5),
        ("agent.recurrent=true", True),
        ("agent.recurrent = True", True),
        ("agent.hidden=[64, 32]", (64, 32)),
        ("agent.hidden=64", (64,)),
        ("eval.every=50k", 50_000),
        ("env.backend=envpool", "envpool"),
        ("log.info_keys=is_success", ("is_success",)),
        ("log.info_keys=[is_success, x]", ("is_success", "x")),
        ("env.wrappers=[a.B(x=1, y='z'), c:D]", ("a.B(x=1, y='z')", "c:D")),
        ("reward.intrinsic=[[0, 1], [2M, 0]]", ((0, 1), (2_000_000, 0))),
        ("env.kwargs={size=3}", {"size": 3}),
    ],
)
def test_assignments(assignment, value):
    group, name = assignment.split("=")[0].strip().split(".")
    assert getattr(getattr(settings(assignment), group), name) == value


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("agent.lerning_rate=1", "Did you mean 'agent.learning_rate'"),
        ("evn.copies=1", "Did you mean 'env.copies'"),
        ("learning_rate=1", "Did you mean 'agent.learning_rate'"),
        ("agent.name=pop", "Unknown agent 'pop'"),
        ("env.copies=0", "env.copies cannot be 0"),
        ("env.copies=many", "env.copies cannot be 'many'"),
        ("reward.extrinsic_discount=nan", "reward.extrinsic_discount cannot be nan"),
        ("steps=1.5", "whole number of steps"),
        ("seed=-1", "seed cannot be -1"),
        ("env=3", "env is a group"),
        ("copies", "KEY=VALUE"),
    ],
)
def test_mistakes_are_named(assignment, message):
    with pytest.raises(UsageError, match=message):
        settings(assignment)


@given(st.sampled_from(KEYS), st.text(alphabet="0123456789.,[]{}=\"'ekM-tru ", max_size=12))
def test_any_value_is_stored_faithfully_or_refused(key, text):
    with contextlib.suppress(UsageError):
        accepted = settings(f"{key}={text}")
        assert Settings.from_table(tomllib.loads(tomli_w.dumps(accepted.to_table()))) == accepted


def test_a_config_file_as_windows_saves_it():
    Path("réglages 1.toml").write_bytes('\ufeffsteps = "2M"  \r\n\r\n[env]\r\ncopies = 3\r\n'.encode())
    assert Settings.from_table(read_config("réglages 1.toml")) == settings("steps=2000000", "env.copies=3")


@pytest.mark.parametrize("content", [b"steps = = 1", "steps = 1".encode("utf-16"), b"#" * 2**21], ids=range(3))
def test_an_unreadable_config_file_is_named(content):
    Path("bad.toml").write_bytes(content)
    with pytest.raises(UsageError, match=r"config file bad\.toml"):
        read_config("bad.toml")


def test_the_shipped_presets_and_benchmark_configs_are_valid():
    for table in (*map(read_preset, presets()), *map(read_config, (ROOT / "benchmarks/configs").iterdir())):
        assert parse(Settings.from_table(table).bonus) != parse("auto")


def test_the_manual_covers_every_setting_and_bonus_argument():
    keys = {*KEYS, *dotted_keys(A2C, "agent."), *dotted_keys(DQN, "agent.")}
    assert keys - set(re.findall(r"`([\w.]+)`", (ROOT / "docs/settings.md").read_text())) == set()
    manual = "".join((ROOT / f"docs/{page}.md").read_text() for page in ("bonuses", "curiosity", "stationary"))
    names = {field.name for cls in BONUSES.values() for field in dataclasses.fields(cls)} | set(BONUSES)
    assert names - set(re.findall(r"`(\w+)`", manual)) == set()
