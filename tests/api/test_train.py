import functools
import json
import tomllib
from pathlib import Path

import gymnasium as gym
import jax.numpy as jnp
import numpy as np
import pytest
from support import Counter, JaxCounter, newest_tensors, train, trees_equal
from tensorboardX.proto.event_pb2 import Event

import intrigue
from intrigue import RunError, UsageError
from intrigue.agents import PPO
from intrigue.bonuses import RND, Bonus, Counts

SEA = "intrigue/DeepSea-4"


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    rows, settings = [], {"log.every": 64, "agent.recurrent": True, "agent.memory": 8}
    out = tmp_path_factory.mktemp("first") / "a run"
    return train(SEA, settings, bonus=RND() * Counts(), steps=160, seed=3, out=out, callback=rows.append), rows


def test_the_callback_the_metrics_file_and_tensorboard_get_the_same_rows(first):
    run, rows = first
    assert [row["steps"] for row in rows] == [64, 128, 160]
    assert rows == run.metrics()
    data, logged = next(run.path.glob("events.out.tfevents.*")).read_bytes(), {}
    while data:
        size = int.from_bytes(data[:8], "little")
        event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
        logged |= {(event.step, value.tag): value.simple_value for value in event.summary.value}
    assert [logged[row["steps"], "raw_bonus"] for row in rows] == pytest.approx([row["raw_bonus"] for row in rows])


def test_the_folder_records_its_format_and_packages(first):
    manifest = json.loads((first[0].path / "run.json").read_text())
    assert manifest["format"] == 1
    assert {"intrigue", "jax", "python"} <= set(manifest["versions"])


def test_the_stored_config_repeats_the_run_and_another_seed_does_not(first):
    repeat = functools.partial(intrigue.train, SEA, config=first[0].path / "config.toml", progress=False)
    same, other = repeat(), repeat(seed=4)
    assert same.path.parent == other.path.parent == Path("runs")
    assert trees_equal(newest_tensors(same), newest_tensors(first[0]))
    assert not trees_equal(newest_tensors(other), newest_tensors(first[0]))


def test_later_settings_win():
    Path("mine.toml").write_text(
        "seed = 1\nsteps = 7\n[agent]\nclip = 0.3\nentropy = 0.3\nvalue_weight = 0.3\n[reward]\nwarm_up = 0"
    )
    run = train(
        SEA,
        {"seed": 3},
        preset="rnd-atari",
        config="mine.toml",
        seed=2,
        steps=32,
        bonus="none",
        agent=PPO(entropy=0.5, clip=0.2),
    )
    stored = tomllib.loads((run.path / "config.toml").read_text())
    assert (stored["seed"], stored["steps"], stored["bonus"]) == (3, 32, "none")
    assert [stored["agent"][name] for name in ("learning_rate", "value_weight", "clip", "entropy")] == [
        1e-4,
        0.3,
        0.2,
        0.5,
    ]


def test_init_from_starts_at_the_other_policy_and_keeps_a_copy(first):
    run = train(SEA, {"agent.learning_rate": 0}, bonus="none", init_from=first[0].path, steps=32)
    theirs, ours = newest_tensors(first[0]), newest_tensors(run)
    weights = [name for name in ours if name.startswith("learner/agent/model/network/")]
    assert run.settings.agent.recurrent
    assert len(weights) > 5
    assert all(np.array_equal(ours[name], theirs[name]) for name in weights)
    assert (run.path / "initial.safetensors").exists()


def test_init_from_refuses_a_policy_that_does_not_fit(first):
    with pytest.raises(UsageError, match=r"\(4, 4\).*\(5, 5\)"):
        train("intrigue/DeepSea-5", init_from=first[0].path)
    with pytest.raises(UsageError, match=r"agent\.hidden = \(16,\)"):
        train(SEA, {"agent.hidden": [9]}, init_from=first[0].path)
    assert not Path("run").exists()


def test_other_categories_do_not_fit():
    with pytest.raises(UsageError, match=r"to \[3.0\].*to \[8.0\]"):
        train(Counter).evaluate(env=lambda: Counter(length=8))


def test_a_folder_with_other_files_is_never_written_over(first):
    Path("mine").mkdir()
    Path("mine/config.toml").write_text("precious")
    for out, message in (
        ("mine", "not an empty"),
        ("mine/config.toml", "not an empty"),
        (first[0].path, "intrigue resume"),
    ):
        with pytest.raises(UsageError, match=message):
            train(SEA, out=out)
    assert [path.read_text() for path in Path("mine").iterdir()] == ["precious"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bonus": "rnd(keys=['position'])"}, "Unknown observation key 'position'"),
        ({"bonus": RND}, "not a bonus"),
        ({"preset": "rnd_atari"}, "Did you mean 'rnd-atari'"),
        ({"bonus": "none", "settings": {"reward.extrinsic": 0}}, "no reward to learn from"),
        ({"init_from": "nowhere"}, "nowhere is not a run"),
        ({"config": "missing.toml"}, "missing.toml"),
        ({"settings": {"env.kwargs.mapping_seed": (1, 2)}}, "tuple into a list"),
        ({"steps": 0}, "steps cannot be 0"),
    ],
)
def test_a_mistake_leaves_nothing_behind(options, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        train(SEA, **options)
    assert not list(tmp_path.iterdir())


class Spoils(gym.Wrapper):
    steps = 0

    def step(self, action):
        obs, reward, *rest = super().step(action)
        self.steps += 1
        return obs, np.nan if self.steps > 20 else reward, *rest


class JaxSpoils(JaxCounter):
    def step(self, key, count, action):
        return count + 1, 0, jnp.where(count >= 20, jnp.nan, 1), False, False


@pytest.mark.parametrize("env", [lambda: Spoils(Counter()), JaxSpoils()], ids=["host", "compiled"])
def test_nan_from_the_environment_stops_the_run_and_spares_the_checkpoint(env):
    with pytest.raises(UsageError, match="NaN or infinity in its reward"):
        train(env, {"checkpoint.every": 32}, bonus="none", steps=320)
    assert intrigue.load("run").steps == 64
    assert all(np.isfinite(tensor).all() for tensor in newest_tensors("run").values())


@pytest.mark.parametrize(("kept", "paid", "message"), [(0.0, np.nan, "The bonus gave NaN"), (np.nan, 1.0, "diverged")])
def test_nan_from_a_bonus_is_named_before_anything_is_saved(kept, paid, message):
    class Broken(Bonus):
        def init(self, key, spec):
            return kept, None

        def step(self, state, memory, transition):
            return memory, paid

    with pytest.raises(RunError, match=message):
        train(Counter, bonus=Broken())
    assert not list(Path("run/checkpoints").iterdir())
