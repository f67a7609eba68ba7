"""Recovers a pendulum's length and friction from noisy angles, with `scipy.optimize`."""

import numpy as np
from scipy.optimize import minimize

import tilestitch as ts

GRAVITY = 9.81


def swing(parameters, times):
    """The angle at each of the times. It takes shorter steps while it moves fast."""
    length, friction = parameters[0], parameters[1]
    angle, speed, now = 1.0, 0.0, 0.0
    angles = np.empty(len(times))
    for i in range(len(times)):
        while now < times[i]:
            step = min(0.004 / (1 + abs(speed)), times[i] - now)
            speed -= step * (GRAVITY / length * np.sin(angle) + friction * speed)
            angle += step * speed
            now += step
        angles[i] = angle
    return angles


def misfit(parameters, times, seen):
    return np.mean((swing(parameters, times) - seen) ** 2)


def train():
    """Gives the misfit before and after."""
    times = np.linspace(0.1, 4, 40)
    seen = swing(np.array([1.3, 0.4]), times) + np.random.default_rng(0).normal(0, 0.01, 40)
    guess = np.array([1.0, 1.0])
    found = minimize(
        ts.value_and_grad(misfit), guess, (times, seen), jac=True, bounds=[(0.5, 2), (0, 2)]
    )
    print(f"length {found.x[0]:.3f} (truly 1.3), friction {found.x[1]:.3f} (truly 0.4)")
    return misfit(guess, times, seen), found.fun


if __name__ == "__main__":
    print("misfit from {:.5f} to {:.5f}".format(*train()))
