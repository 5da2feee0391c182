"""Agents: what learns from the reward streams."""

from intrigue.agents.a2c import A2C
from intrigue.agents.base import Agent
from intrigue.agents.dqn import DQN
from intrigue.agents.ppo import PPO
from intrigue.agents.random import Random

AGENTS: dict[str, type[Agent]] = {"ppo": PPO, "a2c": A2C, "dqn": DQN, "random": Random}

__all__ = ["A2C", "AGENTS", "DQN", "PPO", "Agent", "Random"]
