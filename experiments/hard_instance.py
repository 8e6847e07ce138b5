"""A problem on which shuffling pays the square root of n. It is ours, after Koren et al. (2022).

The function is fixed. For each epoch and each subset S of the rows it has a block of n / 2
coordinates, all kept at 0 or above, and it has one more coordinate u. Row i's component is

    (the Euclidean norm of the blocks whose S holds i) + max(0, max_j -x_j) + delta |u - 1|.

The middle term is 0 on the domain, but -e_j is a subgradient of it wherever x_j = 0. In an epoch's
second half the oracle returns that, for fresh coordinates of the block whose S is the rows of the
first half. Without replacement none of those rows comes back in that epoch to shrink the block.
No other block ever leaves 0, so only one an epoch is stored. The optimum is 0.
"""

import numpy as np

from shuffleprox import minimize, prox

N_EPOCHS = 2


class HardInstance:
    def __init__(self, n: int) -> None:
        self.n, self.half, self.n_calls = n, n // 2, 0
        self.delta = n**-0.25 * N_EPOCHS**-0.5
        self.holds = np.zeros((N_EPOCHS, n), bool)

    def blocks(self, x: np.ndarray) -> np.ndarray:
        return x[:-1].reshape(N_EPOCHS, self.half)

    def subgradient(self, x: np.ndarray, i: int) -> np.ndarray:
        epoch, position = divmod(self.n_calls, self.n)
        self.n_calls += 1
        self.holds[epoch, i] |= position < self.half
        slope = np.zeros_like(x)
        own = self.blocks(x) * self.holds[:, i, None]
        self.blocks(slope)[:] = own / (np.linalg.norm(own) or 1.0)
        if position >= self.half:
            self.blocks(slope)[epoch, position - self.half] -= 1
        slope[-1] = self.delta * np.sign(x[-1] - 1)
        return slope

    def objective(self, x: np.ndarray) -> float:
        squares = (self.blocks(x) ** 2).sum(axis=1)
        return float(np.sqrt(squares @ self.holds).mean() + self.delta * abs(x[-1] - 1))


def gap(n: int, shuffle: str, eta: float, seed: int) -> float:
    instance = HardInstance(n)
    result = minimize(
        instance.subgradient,
        np.zeros(N_EPOCHS * instance.half + 1),
        n,
        prox=prox.box(0),
        shuffle=shuffle,
        n_steps=N_EPOCHS * n,
        step=lambda t: eta,
        random_state=seed,
    )
    return instance.objective(result.x)
