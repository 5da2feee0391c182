"""Seconds for the preset deep-sea to play DeepSea's protocol, and the episodes until it counts as solved.

Each run is a cold start of the command, one at a time. bsuite calls a size solved once less than 90% of all episodes
so far have missed the treasure.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

from solve import intrigue

ROW = 100
"""Episodes between rows, which is also how many a row's mean return covers."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", type=int)
    parser.add_argument("--episodes", type=int, default=100_000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()

    print("| Seed | Mean of evaluations | Episodes to bsuite's mark | Seconds |\n|---|---|---|---|")
    protocol = [f"log.every={ROW * args.size}", f"eval.every={1000 * args.size}", "eval.episodes=8", *args.set]
    for seed in range(args.seeds):
        with tempfile.TemporaryDirectory() as run:
            flags = "--preset", "deep-sea", "--steps", args.episodes * args.size, "--seed", seed, "--out", run
            began = time.perf_counter()
            intrigue("train", f"intrigue/DeepSea-{args.size}", *flags, *(f"--set={text}" for text in protocol))
            seconds = time.perf_counter() - began
            rows = [json.loads(line) for line in Path(run, "metrics.jsonl").read_text().splitlines()]
        returns = [row["mean_return"] for row in rows]
        solved = (row["episodes"] for n, row in enumerate(rows, 1) if statistics.fmean(returns[:n]) > 0.1)
        score = statistics.fmean(row["eval_return"] for row in rows if "eval_return" in row)
        print(f"| {seed} | {score:.2f} | {next(solved, 'never')} | {seconds:.1f} |", flush=True)


if __name__ == "__main__":
    main()
