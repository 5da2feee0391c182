"""Small environments with known answers, and ways to drive the product."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import ClassVar

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

import intrigue
from intrigue import UsageError
from intrigue.agents import AGENTS, PPO
from intrigue.bonuses import NoBonus
from intrigue.bonuses.scoring import embed_rollout, score_rollout
from intrigue.core.rollout import Batch, Rollout
from intrigue.envs import Environment
from intrigue.envs.settings import EnvSettings
from intrigue.envs.source import locate
from intrigue.envs.spaces import read_spec
from intrigue.runs import checkpoints
from intrigue.runs.settings import RewardSettings
from intrigue.training.drivers import make_driver
from intrigue.training.learner import Learner
from intrigue.training.programs import Programs

SMALL = {"env.copies": 4, "agent.rollout": 8, "agent.hidden": [16], "agent.epochs": 1, "agent.minibatches": 2}
"""Settings whose rollout is 32 steps."""
SMALL_FLAGS = [f"--set={key}={value}" for key, value in SMALL.items()]


class Counter(gym.Env):
    """Shows 0, 1, 2, 3 and ends, paying 1 a step."""

    metadata: ClassVar = {"render_modes": []}

    def __init__(self, length=3, ending="terminated"):
        self.observation_space, self.action_space = spaces.Discrete(length + 1), spaces.Discrete(2)
        self.length, self.ending = length, ending

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return 0, {"count": 0}

    def step(self, action):
        self.count += 1
        over = self.count == self.length
        flags = over and self.ending == "terminated", over and self.ending == "truncated"
        return self.count, 1.0, *flags, {"count": self.count}


class JaxCounter(Environment):
    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(2)

    def reset(self, key):
        return 0, 0

    def step(self, key, count, action):
        return count + 1, count + 1, 1.0, count == 2, False, {"count": count + 1}


class Noise(gym.Env):
    """Samples any observation space, and refuses actions outside its action space."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        return self.observation_space.sample(), self.np_random.random(), self.np_random.random() < 0.2, False, {}


QUICK = PPO(rollout=8, hidden=(16,), epochs=2, minibatches=2, learning_rate=0.01)


class Trainer:
    def __init__(self, env, agent=QUICK, bonus=None, copies=16, **reward):
        source = locate(env, EnvSettings(copies=copies))
        self.learner = Learner(source.spec, agent, bonus or NoBonus(), RewardSettings(**reward), copies)
        self.driver, self.steps = make_driver(self.learner, source, (), Programs(None)), 0
        self.state = jax.jit(self.learner.init)(jax.random.key(0))
        self.driver.restart(0)
        self.driver.compile(self.state, False)

    def iterate(self, times=1):
        for _ in range(times):
            self.state, self.played, self.metrics = self.driver.iterate(self.state, self.steps, [self.steps], False)
            self.steps += self.played.reward.size
        return self

    @property
    def network(self):
        return jax.tree.map(np.array, self.state.agent.model.network)

    def values(self, *observations):
        agent, model, count = self.learner.agent, self.state.agent.model, len(observations)
        extras = agent.act(
            model, agent.initial_carry(count), {"obs": jnp.array(observations)}, jnp.ones(count, bool), None
        )[2]
        centre, scale = model.return_units()
        return np.asarray(extras.values * scale + centre).T


class Aim(Environment):
    """One step, which pays for being close to a target action."""

    observation_space = spaces.Discrete(1)

    def __init__(self, action_space, target):
        self.action_space, self.target = action_space, np.array(target)

    def reset(self, key):
        return (), 0

    def step(self, key, state, action):
        return state, 0, -jnp.abs(action - self.target).sum(), True, False


def located(env_id, **settings):
    try:
        return locate(env_id, EnvSettings(**settings))
    except UsageError as error:
        if "Qt 5" in str(error):
            pytest.skip("this EnvPool needs the system's Qt 5")
        raise


def train(env, settings=(), **options):
    options = {"steps": 64, "out": "run", "progress": False, **options}
    small = {**SMALL, "agent.learning_starts": 0, "agent.replay": 1000}
    known = (
        {f"agent.{name}" for name in vars(AGENTS[agent]())} if isinstance(agent := options.get("agent"), str) else SMALL
    )
    small = {key: value for key, value in small.items() if key in known or key in ("env.copies",)}
    return intrigue.train(env, set={**small, **dict(settings)}, **options)


def newest_tensors(run):
    return checkpoints.load(max(Path(run, "checkpoints").glob("step-*")))


def spec_of(observation_space, action_space=None, **options):
    return read_spec(observation_space, action_space or spaces.Discrete(2), **options)


def batch_of(visits, resets=None, reward=None, actions=None, valid=None):
    """From observations shaped [steps + 1, copies, ...]. `resets` maps (step, copy) to the observation that replaces
    that step's arrival, as the episode ends there."""
    visits = {name: np.array(x) for name, x in (visits if isinstance(visits, dict) else {"obs": visits}).items()}
    steps, copies = next(iter(visits.values())).shape[:2]
    steps -= 1
    first = np.zeros((steps + 1, copies), bool)
    first[0] = True
    finals = {name: np.zeros((steps * copies, *values.shape[2:]), values.dtype) for name, values in visits.items()}
    for row, ((step, copy), start) in enumerate(sorted((resets or {}).items())):
        first[step + 1, copy] = True
        finals["obs"][row], visits["obs"][step + 1, copy] = visits["obs"][step + 1, copy], start
    observations = {name: np.concatenate([x.reshape(-1, *x.shape[2:]), finals[name]]) for name, x in visits.items()}
    reward = np.zeros((steps, copies)) if reward is None else reward
    actions = np.zeros((steps, copies, 1), int) if actions is None else actions
    rollout = Rollout(observations, first, actions, reward, first[1:], np.zeros_like(first[1:]), valid)
    return Batch.of(jax.tree.map(jnp.asarray, rollout))


class Scorer:
    """Runs a bonus over batches as the trainer does."""

    def __init__(self, bonus, spec, copies=1, seed=0):
        self.state, memory = jax.jit(lambda key: bonus.init(key, spec))(jax.random.key(seed))
        self.memory = jax.tree.map(lambda leaf: jnp.stack([leaf] * copies), memory)
        self._prepare = jax.jit(bonus.prepare)
        self._score = jax.jit(lambda s, m, batch: score_rollout(bonus, s, m, embed_rollout(bonus, s, batch)))
        self._update = jax.jit(lambda s, batch, key: bonus.update(s, embed_rollout(bonus, s, batch), key))

    def prepare(self, batch):
        self.state = self._prepare(self.state, batch)
        return self

    def score(self, batch, keep=True):
        state, memory, rewards = self._score(self.state, self.memory, batch)
        if keep:
            self.state, self.memory = state, memory
        return np.asarray(rewards)

    def update(self, batch, times=1):
        for index in range(times):
            self.state, metrics = self._update(self.state, batch, jax.random.key(index))
        return jax.tree.map(float, metrics)


def continuing(batch):
    """The same batch, as the middle of its episodes."""
    return Batch.of(batch.rollout._replace(first=batch.rollout.first.at[0].set(False)))


def trees_equal(left, right):
    return all(jax.tree.leaves(jax.tree.map(np.array_equal, left, right)))


def command(*words):
    return [sys.executable, "-m", "intrigue", *map(str, words)]


def cli(*words, code=0):
    done = subprocess.run(command(*words), capture_output=True, text=True, timeout=600)
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr
    return done


def cli_json(*words):
    return json.loads(cli(*words, "--json").stdout)


def start_until(ready, *words):
    """Start a command, and return its process once `ready()` holds."""
    process = subprocess.Popen(command(*words), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    deadline = time.monotonic() + 300
    while not ready():
        if process.poll() is not None or time.monotonic() > deadline:
            process.kill()
            raise AssertionError(process.communicate()[1])
        time.sleep(0.005)
    return process


class Faulty(Noise):
    def __init__(self, fault):
        super().__init__(spaces.Box(-1, 1, (2,)), spaces.Discrete(2))
        self.fault = fault

    def step(self, action):
        print("simulators print")
        if self.fault == "dies":
            os.kill(os.getpid(), signal.SIGKILL)
        return {"shape": np.zeros(3), "nan": np.array([0, np.nan])}[self.fault], 0, False, False, {}
