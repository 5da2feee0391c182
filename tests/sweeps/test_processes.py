"""Sweeps as users run them: in worker processes, which can be killed."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import SMALL_FLAGS, cli, cli_json, command, newest_tensors, start_until, trees_equal

import intrigue
from intrigue.sweeps import local
from intrigue.sweeps.trials import Job

COMPARE = ["compare", "corridor:Corridor-v0", *SMALL_FLAGS, "--out", "out"]


@pytest.fixture(autouse=True)
def users_module(in_a_scratch_folder):
    shutil.copy(Path(__file__).with_name("corridor.py"), ".")


def finished():
    return sorted(Path("out").glob("trials/*/*/seed-?.json"))


def processes_here():
    def folder_of(process):
        try:
            return (process / "cwd").readlink()
        except OSError:
            return None

    return [p for p in Path("/proc").glob("[0-9]*") if folder_of(p) == Path.cwd() and int(p.name) != os.getpid()]


def assert_no_process_stays():
    deadline = time.monotonic() + 60
    while processes_here() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not processes_here()


@pytest.mark.slow
def test_a_worker_that_is_still_starting_ends_with_the_command():
    def is_importing():
        with contextlib.suppress(OSError):
            return any(
                b"Served" in (p / "cmdline").read_bytes() and b"jaxlib" in (p / "maps").read_bytes()
                for p in processes_here()
            )

    process = start_until(is_importing, *COMPARE, "--bonus", "none", "--seeds", 1, "--steps", "1B")
    process.kill()
    assert_no_process_stays()
    process.communicate()


@pytest.mark.slow
def test_a_comparison_killed_halfway_repeats_no_finished_trial():
    words = [*COMPARE, "--bonus", "counts", "first_visit", "--bonus", "rnd(features=4)", "--seeds", 5, "--steps", 1600]
    process = start_until(lambda: len(finished()) >= 10, *words)
    process.kill()
    process.communicate()
    assert_no_process_stays()
    done = [path for verdict in finished() for path in (verdict, *verdict.with_suffix("").rglob("*"))]
    written = [path.stat().st_mtime_ns for path in done]
    assert 10 <= len(finished()) < 20
    assert not Path("out/report.html").exists()

    summary = cli_json(*words)
    assert [path.stat().st_mtime_ns for path in done] == written
    rows = json.loads(Path("out/results.json").read_text())
    assert rows == summary["results"]
    assert {tuple(row) for row in rows} == {("task", "method", "seed", "status", "metric", "value")}
    scored = [(row["method"], row["seed"], row["status"]) for row in rows if row["metric"] == "final_return"]
    methods = "none", "counts", "first_visit", "rnd(features=4)"
    assert sorted(scored) == sorted((method, seed, "ok") for method in methods for seed in range(5))
    assert "rnd(features=4)" in Path(summary["report"]).read_text()
    for verdict in finished():
        assert [row["steps"] for row in intrigue.load(verdict.with_suffix("")).metrics()] == list(range(32, 1601, 32))


@pytest.mark.slow
def test_sixteen_compiled_seeds_compile_once_and_each_is_the_run_that_train_makes():
    flags = ["intrigue/DeepSea-4", *SMALL_FLAGS, "--bonus", "counts(slots=16)", "--steps", 96]
    environment = {**os.environ, "JAX_LOG_COMPILES": "1"}
    words = command("compare", *flags, "--seeds", 16, "--out", "out")
    log = subprocess.run(words, env=environment, capture_output=True, text=True, check=True).stderr
    # The bonus and the control each train, evaluate a batch of copies, and record a single one.
    for program, times in ("_play_many", 2), ("act", 4):
        assert len(re.findall(rf"Compiling (jit\()?{program}\b", log)) == times
    cli("train", *flags, "--seed", 11, "--out", "alone")
    (arm,) = Path("out/trials").glob("*/counts*")
    assert trees_equal(newest_tensors("alone"), newest_tensors(arm / "seed-11"))
    assert not trees_equal(newest_tensors("alone"), newest_tensors(arm / "seed-12"))


@pytest.mark.slow
def test_a_trial_that_keeps_killing_its_process_is_reported_and_runs_again_next_time():
    Path("crash").touch()
    words = [*COMPARE, "--bonus", "none", "--seeds", 1, "--steps", 640, "--json"]
    (failure,) = json.loads(cli(*words, code=1).stdout)["failed"]
    assert "exit code -9" in failure["error"]
    assert [(row["status"], row["value"]) for row in json.loads(Path("out/results.json").read_text())] == [
        ("failed", None)
    ]
    assert_no_process_stays()
    Path("crash").unlink()
    assert json.loads(cli(*words).stdout)["failed"] == []


@pytest.mark.slow
def test_sigterm_saves_every_trial_and_a_second_sweep_cannot_enter():
    words = [*COMPARE, "--bonus", "none", "--seeds", 2, "--workers", 2, "--steps", "1B", "--set", "checkpoint.every=1B"]
    process = start_until(lambda: sum(p.stat().st_size > 0 for p in Path().rglob("metrics.jsonl")) == 2, *words)
    try:
        assert "Another process" in cli(*words, code=2).stderr
    finally:
        process.send_signal(signal.SIGTERM)
    assert "--out out" in process.communicate(timeout=120)[1]
    assert process.returncode == 143
    assert not finished()
    assert [intrigue.load(run.parent).steps > 0 for run in Path().rglob("run.json")] == [True, True]


SCRIPT = """
import gymnasium as gym, intrigue
from intrigue.bonuses import Bonus

class Mine(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        return 0, {}
    def step(self, action):
        return 1, 3.0, True, False, {}

class Flat(Bonus):
    def step(self, state, memory, transition):
        return memory, 1.0

print("started")
gym.register("Mine-v0", "__main__:Mine")
small = {"env.copies": 2, "agent.rollout": 4, "agent.epochs": 1}
results = intrigue.compare("Mine-v0", bonus=Flat(), seeds=1, steps=8, set=small)
print([(row.method, row.iqm) for row in results.summary])
"""


@pytest.mark.slow
def test_a_script_needs_no_main_guard_and_its_classes_reach_the_workers():
    Path("script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert done.stdout == "started\n[('none', 3.0), ('<Flat>', 3.0)]\n", done.stderr


@pytest.mark.parametrize(
    ("cores", "gpus", "widths", "limit", "expected"),
    [
        (8, [], [1] * 20, None, [("1", None)] * 8),
        (8, [], [1] * 2, None, [("4", None)] * 2),
        (8, [], [16] * 3, None, [("8", None)]),
        (8, [], [4] * 3, None, [("4", None)] * 2),
        (8, ["2", "5"], [1] * 20, None, [("4", "2"), ("4", "5")]),
        (8, ["2", "5"], [1] * 20, 4, [("2", "2"), ("2", "5")] * 2),
        (8, ["2", "5"], [1], None, [("8", "2,5")]),
    ],
)
def test_workers_share_out_the_cores_and_gpus(cores, gpus, widths, limit, expected):
    workers = local.share_out([Job(b"", Path(), (0,), 0, width) for width in widths], limit, cores, gpus)
    assert [(w.environment["PJRT_NPROC"], w.environment.get("CUDA_VISIBLE_DEVICES")) for w in workers] == expected
