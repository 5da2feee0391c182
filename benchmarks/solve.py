"""Steps and seconds to solve a task with default settings, beside the control without a bonus.

Each run is a cold start of the command, one at a time. Its saved policy is then scored on 200 further episodes, in
Gymnasium's own environment where the task has one.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from typing import Any


def intrigue(*words: object) -> dict[str, Any]:
    command = [sys.executable, "-m", "intrigue", *map(str, words), "--json"]
    environment = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("env")
    parser.add_argument("target", type=float, help="the mean return that counts as solved")
    parser.add_argument("--steps", default="600k")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--bonus", nargs="+", default=["auto", "none"])
    args = parser.parse_args()

    print("| Bonus | Seed | Solved | Steps | Seconds | Saved policy |\n|---|---|---|---|---|---|")
    for bonus in args.bonus:
        for seed in range(args.seeds):
            with tempfile.TemporaryDirectory() as run:
                budget = "--steps", args.steps, "--until-return", args.target
                began = time.perf_counter()
                summary = intrigue("train", args.env, "--bonus", bonus, "--seed", seed, "--out", run, *budget)
                seconds = time.perf_counter() - began
                backend = "jax" if summary["backend"] == "jax" else "gymnasium"
                score = intrigue("eval", run, "--episodes", 200, "--backend", backend)["mean_return"]
            solved = "yes" if summary["solved"] else "no"
            print(f"| {bonus} | {seed} | {solved} | {summary['steps']:,} | {seconds:.1f} | {score:.2f} |", flush=True)


if __name__ == "__main__":
    main()
