"""Work B's peer: runs CleanRL's ppo_rnd_envpool.py, unmodified, on current Gymnasium and EnvPool.

The last line of output is a JSON object that times the updates after the first, with their rollouts.
"""

import argparse
import contextlib
import json
import runpy
import sys
import tempfile
import time
from pathlib import Path
from types import ModuleType
from typing import Any

import envpool
import gymnasium
from gymnasium.wrappers.utils import RunningMeanStd
from torch.utils.tensorboard import SummaryWriter

COPIES = 32
ROLLOUT = 128


class Wrapper:
    """As much of the old `gym.Wrapper` as the script uses."""

    def __init__(self, env: Any) -> None:
        self.env = env

    def __getattr__(self, name: str) -> Any:
        return getattr(self.env, name)

    def reset(self) -> Any:
        return self.env.reset()

    def step(self, action: Any) -> Any:
        return self.env.step(action)


class OldPool(Wrapper):
    """A pool with the old interface: no info from a reset, and one flag for both kinds of ending."""

    def reset(self) -> Any:
        return self.env.reset()[0]

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated | truncated, info


def supply_old_interfaces() -> None:
    modules = {name: ModuleType(name) for name in ("gym", "gym.wrappers", "gym.wrappers.normalize")}
    vars(modules["gym"]).update(Wrapper=Wrapper, spaces=gymnasium.spaces)
    vars(modules["gym.wrappers.normalize"]).update(RunningMeanStd=RunningMeanStd)
    sys.modules.update(modules)
    envpool.make = lambda env_id, env_type, **options: OldPool(envpool.make_gymnasium(env_id, **options))


def watch_updates() -> list[tuple[int, float]]:
    """Return a list that gains the step count and the time whenever an update ends."""
    ends: list[tuple[int, float]] = []
    add_scalar = SummaryWriter.add_scalar

    def record(writer: SummaryWriter, tag: str, value: Any, step: int) -> None:
        add_scalar(writer, tag, value, step)
        if tag == "charts/SPS":  # the last thing that an update logs
            ends.append((step, time.perf_counter()))

    SummaryWriter.add_scalar = record
    return ends


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("script", type=Path, help="CleanRL's ppo_rnd_envpool.py")
    parser.add_argument("--updates", type=int, default=4)
    args = parser.parse_args()
    if args.updates < 2:
        parser.error("--updates must be at least 2: the first is not timed")
    if not args.script.is_file():
        parser.error(f"{args.script} is not a file")

    supply_old_interfaces()
    ends = watch_updates()
    script = str(args.script.resolve())
    sys.argv = [
        script,
        f"--num-envs={COPIES}",
        f"--num-steps={ROLLOUT}",
        f"--total-timesteps={args.updates * COPIES * ROLLOUT}",
        "--num-iterations-obs-norm-init=1",
        "--no-cuda",
    ]
    # The script writes its logs to the current folder.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        runpy.run_path(script, run_name="__main__")
    if len(ends) != args.updates:
        sys.exit(f"saw {len(ends)} updates, not {args.updates}: is {script} CleanRL's ppo_rnd_envpool.py?")

    steps, seconds = ends[-1][0] - ends[0][0], ends[-1][1] - ends[0][1]
    print(json.dumps({"steps": steps, "seconds": seconds, "steps_per_second": steps / seconds}))


if __name__ == "__main__":
    main()
