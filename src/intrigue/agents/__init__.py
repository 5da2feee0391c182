"""Agents: what learns from the reward streams."""

from intrigue.agents.base import Agent
from intrigue.agents.ppo import PPO

AGENTS: dict[str, type[Agent]] = {"ppo": PPO}

__all__ = ["AGENTS", "PPO", "Agent"]
