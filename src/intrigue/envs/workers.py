"""Copies of a slow simulator, shared out among subprocesses.

A worker is a fresh interpreter, so it neither forks JAX's threads nor runs the user's script again. It talks over
its standard streams, and ends when they close, even if its parent was killed.
"""

import contextlib
import functools
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import cloudpickle
import jax
import numpy as np

from intrigue.core.errors import RunError, UsageError
from intrigue.core.rollout import Outcome
from intrigue.core.spec import Obs
from intrigue.envs.host import HostEnv, blame_environment


class Workers(HostEnv):
    def __init__(self, make: Callable[[int], HostEnv], copies: int, workers: int) -> None:
        self.copies = copies
        self._shares = np.array_split(np.arange(copies), min(workers, copies))
        command = [
            sys.executable,
            "-c",
            f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()",
        ]
        # In a session of its own a worker misses the terminal's Ctrl-C, so the run can still save.
        self._processes: list[Any] = [
            subprocess.Popen(
                [*command, *sys.path], stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
            )
            for _ in self._shares
        ]
        try:
            self._ask("start", [cloudpickle.dumps(functools.partial(make, len(share))) for share in self._shares])
        except BaseException:
            self.close()
            raise

    def reset(self, seed: int) -> Obs:
        return _join(self._ask("reset", [seed + int(share[0]) for share in self._shares]))

    def step(self, actions: np.ndarray) -> Outcome:
        return _join(self._ask("step", [actions[share] for share in self._shares]))

    def close(self) -> None:
        for process in self._processes:
            process.stdout.close()
            with contextlib.suppress(BrokenPipeError):
                process.stdin.close()
        for process in self._processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(5)
            process.kill()
            process.wait()

    def _ask(self, method: str, arguments: list[Any]) -> list[Any]:
        replies, process = [], self._processes[0]
        try:
            for process, argument in zip(self._processes, arguments, strict=True):
                pickle.dump((method, argument), process.stdin)
                process.stdin.flush()
            for process in self._processes:
                replies.append(pickle.load(process.stdout))
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            raise RunError(
                f"An environment worker died, with exit code {process.wait()}. Set env.workers=0 to see why."
            ) from None
        for reply in replies:
            if isinstance(reply, Exception):
                raise reply
        return replies


def _join(parts: list[Any]) -> Any:
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)


def serve() -> None:
    """A worker's main loop."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # schedulers signal the whole job; the parent decides when to stop
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever the simulator prints must stay out of the replies
    env = None
    with contextlib.suppress(EOFError, BrokenPipeError), replies:
        while True:
            method, argument = pickle.load(sys.stdin.buffer)
            reply = None
            try:
                with blame_environment(f"in a worker's {method}"):
                    if method == "start":
                        env = pickle.loads(argument)()
                    else:
                        reply = getattr(env, method)(argument)
            except (UsageError, RunError) as error:
                reply = error
            pickle.dump(reply, replies)
            replies.flush()
    if env is not None:
        env.close()
