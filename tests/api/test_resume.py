import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from support import SMALL_FLAGS, Counter, cli, cli_json, newest_tensors, start_until, train, trees_equal

import intrigue
from intrigue import RunError, UsageError
from intrigue.bonuses import Counts
from intrigue.runs.folder import Folder

BONUS = "noveld(hidden=[8], features=4) + counts(scope='global', slots=256)"
SETTINGS = ["agent.recurrent=true", "agent.memory=8", "log.every=32", "checkpoint.every=640", "reward.warm_up=8"]
TRAIN = ["train", "intrigue/DeepSea-5", "--bonus", BONUS, *SMALL_FLAGS, *(f"--set={text}" for text in SETTINGS)]
TOTAL = 32 * 600


def timeless(run):
    return [{k: v for k, v in row.items() if "second" not in k} for row in intrigue.load(run).metrics()]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return cli_json(*TRAIN, "--steps", TOTAL, "--out", tmp_path_factory.mktemp("unbroken"))["run"]


def assert_same(run, unbroken):
    assert trees_equal(newest_tensors(run), newest_tensors(unbroken))
    assert timeless(run) == timeless(unbroken)


def has_rows(count):
    return lambda: Path("run/metrics.jsonl").exists() and Path("run/metrics.jsonl").read_bytes().count(b"\n") >= count


def test_a_run_continued_in_a_new_process_matches_bit_for_bit(unbroken):
    cli(*TRAIN, "--steps", 96, "--out", "run")
    assert cli_json("resume", "run", "--steps", TOTAL)["steps"] == TOTAL
    assert_same("run", unbroken)
    before = {path: path.read_bytes() for path in Path("run").rglob("*.*")}
    assert "is finished" in cli("resume", "run").stderr
    assert {path: path.read_bytes() for path in Path("run").rglob("*.*")} == before


@pytest.mark.slow
def test_kills_and_signals_at_any_moment_lose_nothing(unbroken):
    process = start_until(Path("run").exists, *TRAIN, "--steps", TOTAL, "--out", "run")
    process.kill()
    process.communicate()
    for rows, number in (30, signal.SIGKILL), (130, signal.SIGINT), (250, signal.SIGTERM):
        process = start_until(has_rows(rows), "resume", "run", "--json")
        process.send_signal(number)
        output, messages = process.communicate()
        if number != signal.SIGKILL:
            assert process.returncode == 128 + number
            assert "intrigue resume run" in messages
            assert json.loads(output)["steps"] == timeless("run")[-1]["steps"] < TOTAL
    with Path("run/metrics.jsonl").open("a") as file:
        file.write('{"steps": 12')
    Path("run/checkpoints/.partial-step-9.safetensors").write_bytes(b"half")
    cli("resume", "run")
    assert_same("run", unbroken)
    assert len(list(Path("run/checkpoints").iterdir())) == 2


def test_ctrl_c_in_python_saves_and_then_interrupts():
    handler = signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        train(Counter, {"log.every": 64}, steps=6400, callback=lambda row: signal.raise_signal(signal.SIGINT))
    assert intrigue.load("run").steps == 64
    assert signal.getsignal(signal.SIGINT) is handler


@pytest.mark.parametrize(("after", "saved"), [(20, 64), (0, 96)], ids=["training", "evaluation"])
def test_a_crash_of_the_simulator_loses_no_finished_rollout(after, saved):
    made = []

    class Crashes(Counter):
        def __init__(self):
            super().__init__()
            made.append(self)
            self.steps_left = after if after or len(made) > 5 else -1  # one probe and four copies come first

        def step(self, action):
            self.steps_left -= 1
            assert self.steps_left != -1, "the simulator crashed"
            return super().step(action)

    with pytest.raises(RunError, match="the simulator crashed"):
        train(Crashes, {"eval.every": 96, "log.every": 32}, steps=96)
    assert intrigue.load("run").steps == saved
    rows = intrigue.resume("run", env=Counter, progress=False).metrics()
    assert [(row["steps"], row.get("eval_return")) for row in rows] == [(32, None), (64, None), (96, 3)]


def test_a_signal_cuts_an_evaluation_short():
    class Endless(Counter):
        def step(self, action):
            self.count += 1
            assert self.count <= 50
            if self.count == 50:
                signal.raise_signal(signal.SIGTERM)
            return 0, 0.0, False, False, {}

    with pytest.raises(SystemExit, match="143"):
        train(Endless, {"eval.every": 32})
    assert intrigue.load("run").steps == 32


def test_a_host_run_keeps_what_it_learned_and_starts_fresh_episodes():
    class Mine(Counts):
        pass

    run = train(Counter, {"agent.learning_rate": [[0, 1e-3], [32, 0]]}, bonus=Mine(scope="global", slots=16), steps=32)
    before = newest_tensors(run)
    with pytest.raises(UsageError, match=r"intrigue\.resume\('run', env=\.\.\.\), with the Counter"):
        intrigue.resume("run", steps=64)
    with pytest.raises(UsageError, match="your own bonus, <Mine>"):
        intrigue.resume("run", steps=64, env=Counter)
    with pytest.raises(UsageError, match="used 4 copies, not 2"):
        intrigue.resume("run", steps=64, env=gym.vector.SyncVectorEnv([Counter] * 2))
    assert intrigue.load("run").settings.steps == 32
    run = intrigue.resume("run", steps=64, env=Counter, bonus=Mine(scope="global", slots=16), progress=False)
    after = newest_tensors(run)
    assert all(np.array_equal(before[name], after[name]) for name in before if "/network/" in name)
    assert sorted(after["learner/bonus/table/entries"][0, :, 2])[-3:] == [16, 24, 24]
    assert (run.summary()["episodes"], run.summary()["mean_length"]) == (16, 3)


def test_one_folder_takes_one_trainer(unbroken):
    with Folder(unbroken).locked():
        assert "Another process" in cli("resume", unbroken, "--steps", "1M", code=2).stderr


def test_a_damaged_or_newer_run_is_named(unbroken):
    shutil.copytree(unbroken, "run")
    newest = Folder("run").latest()
    newest.write_bytes(newest.read_bytes()[:-9])
    with pytest.raises(UsageError, match=f"{newest.name}.*Remove it"):
        intrigue.resume("run")
    newest.unlink()
    assert intrigue.load("run").steps == TOTAL - 640
    Path("run/run.json").write_text('{"format": 2}')
    with pytest.raises(UsageError, match="Upgrade Intrigue"):
        intrigue.load("run")


MODULE = """
import pathlib, gymnasium
pathlib.Path("imported").touch()
print("a module that prints")
gymnasium.register("Mine-v0", "gymnasium.envs.classic_control:CartPoleEnv", max_episode_steps=5)
class Same(gymnasium.Wrapper): pass
"""


@pytest.mark.slow
def test_a_run_imports_the_users_module_only_when_they_name_it_again():
    Path("my_module.py").write_text(MODULE)
    own = ["my_module:Mine-v0", "--set", "env.wrappers=my_module.Same"]
    assert cli_json("train", *own, *SMALL_FLAGS, "--steps", 32, "--out", "my run")["mean_return"] == 5
    Path("imported").unlink()
    again = "intrigue resume 'my run' --steps 64 --env my_module:Mine-v0 --wrapper my_module.Same"
    assert again in cli("resume", "my run", "--steps", 64, code=2).stderr
    assert "--wrapper my_module.Same" in cli("eval", "my run", "--env", "CartPole-v1", code=2).stderr
    intrigue.load("my run").policy()
    assert not Path("imported").exists()
    subprocess.run(f"{Path(sys.executable).parent}/{again}", shell=True, check=True)
    assert intrigue.load("my run").steps == 64
