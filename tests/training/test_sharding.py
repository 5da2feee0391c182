"""One run on four simulated devices must learn what it learns on one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import newest_tensors

import intrigue

SCRIPT = """
import json, shutil, sys
import jax
from gymnasium import spaces
from support import Noise, train
import intrigue
from intrigue.training import drivers

def noise():
    seen = spaces.Dict(image=spaces.Box(0, 255, (4, 4, 3), "uint8"), x=spaces.Box(-5, 5, (2,)))
    return Noise(seen, spaces.Discrete(3))

seen = {}
def spy(iterate):
    def watched(self, state, *arguments):
        state, *rest = iterate(self, state, *arguments)
        program = self._iterations[False] if self.env_state else self._stages["_update_agent"]
        per_copy = jax.tree.leaves((state.carry, state.memory, self.env_state))
        seen["rows"] = sorted({leaf.addressable_shards[0].data.shape[0] for leaf in per_copy})
        seen["sums_gradients"] = "all-reduce" in program.as_text()
        return state, *rest
    return watched
for driver in drivers.CompiledDriver, drivers.HostDriver:
    driver.iterate = spy(driver.iterate)

case, out = sys.argv[1:]
env, bonus, settings = {
    "compiled": ("intrigue/DeepSea-5", "counts(slots=64)*counts(scope='global', slots=1024)", {}),
    "replayed": (
        "intrigue/DeepSea-5",
        "sofe(counts(slots=64)*counts(scope='global', slots=1024))",
        {"agent.exploiter": "dqn", "exploiter.replay": 400, "exploiter.learning_starts": 0},
    ),
    "host": (noise, "rnd(features=8, batch_size=32)*sofe(smax)", {"agent.recurrent": True, "reward.warm_up": 8}),
}[case]
train(env, {**settings, "env.copies": 8, "log.every": 1}, bonus=bonus, steps=192, out=out)
if jax.device_count() > 1:
    intrigue.resume(shutil.copytree(out, "resumed"), env=env, steps=256, progress=False).evaluate(1)
print(json.dumps(seen))
"""


def start(case, devices):
    environment = {**os.environ, "JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    environment["PYTHONPATH"] = str(Path(__file__).parents[1])
    command = [sys.executable, "-c", SCRIPT, case, f"on-{devices}"]
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True, timeout=600).stdout)


@pytest.mark.parametrize(
    "case", ["compiled", *(pytest.param(case, marks=pytest.mark.slow) for case in ("host", "replayed"))]
)
def test_updates_and_running_statistics_match_one_devices(case):
    assert start(case, 1) == {"rows": [8], "sums_gradients": False}
    assert start(case, 4) == {"rows": [2], "sums_gradients": True}
    one, four = newest_tensors("on-1"), newest_tensors("on-4")
    assert one.keys() == four.keys()
    assert any("moments" in name for name in one)
    for name, expected in one.items():
        np.testing.assert_allclose(four[name], expected, rtol=1e-3, atol=2e-5, err_msg=name)
    for expected, row in zip(intrigue.load("on-1").metrics(), intrigue.load("on-4").metrics(), strict=True):
        expected = {name: value for name, value in expected.items() if "second" not in name and value is not None}
        assert {name: row[name] for name in expected} == pytest.approx(expected, rel=1e-3, abs=1e-5)
