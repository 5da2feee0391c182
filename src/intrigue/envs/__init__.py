"""Environments: the compiled ones that Intrigue ships, and an adapter for each outside suite."""

from intrigue.envs.compiled import Environment
from intrigue.envs.deep_sea import DeepSea
from intrigue.envs.maze import Maze

__all__ = ["DeepSea", "Environment", "Maze"]
