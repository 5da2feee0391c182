"""Train on a Gymnasium environment of your own, then use the policy."""

import gymnasium as gym

import intrigue


class Corridor(gym.Env):
    """Pays 1 at the far end, which a random walk almost never reaches in time."""

    def __init__(self, length):
        self.length = length
        self.observation_space = gym.spaces.Discrete(length)
        self.action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.time = 0
        return self.position, {}

    def step(self, action):
        self.position = max(self.position + 2 * int(action) - 1, 0)
        self.time += 1
        arrived = self.position == self.length - 1
        return self.position, float(arrived), arrived, self.time == 2 * self.length, {}


if __name__ == "__main__":
    run = intrigue.train(lambda: Corridor(length=50), steps=300_000, until_return=0.9)
    print("Mean return:", run.evaluate(episodes=100).mean_return)

    policy, env = intrigue.load(run.path).policy(greedy=True), Corridor(length=50)
    obs, _ = env.reset()
    policy.reset()
    for _ in range(10):
        obs, *_ = env.step(policy(obs))
    print("Position after ten steps:", obs)
