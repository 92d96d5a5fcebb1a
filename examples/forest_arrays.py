"""A problem that is given as arrays: wait or cut, in a forest that may burn."""

import numpy as np

import steadyrl as sr

wait = [[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]]
cut = [[1, 0, 0]] * 3
rewards = np.array([[0, 0], [0, 1], [4, 2]])

policy = sr.plan(sr.from_arrays([wait, cut], rewards, sr.Discounted(0.9))).policy
print("planned:", policy.act(range(3)), policy.q(range(3)).max(1))
print("always waiting:", np.linalg.solve(np.eye(3) - 0.9 * np.array(wait), rewards[:, 0]))
