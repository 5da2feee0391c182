"""A bonus of your own."""

import jax.numpy as jnp

import intrigue
from intrigue.bonuses import Bonus


class FartherRight(Bonus):
    """On DeepSea's one-hot grid, pays 1 for each column beyond the farthest of this episode."""

    def init(self, key, spec):
        return None, jnp.zeros((), int)  # no shared state; each copy remembers one column

    def begin(self, state, farthest, obs, features):
        return jnp.zeros((), int)

    def step(self, state, farthest, transition):
        column = transition.next_obs["obs"].sum(0).argmax()
        return jnp.maximum(farthest, column), column > farthest


if __name__ == "__main__":
    run = intrigue.train("intrigue/DeepSea-20", bonus=FartherRight(), steps=300_000, until_return=0.9)
    print("Mean return:", run.evaluate(episodes=100).mean_return)
