"""A few gross errors pull a least-squares line away, and hardly move the median's."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.linear_model import LinearRegression

from shuffleprox import ShuffleL1Regressor

rng = np.random.default_rng(0)
area = np.sort(rng.uniform(30, 200, 200))[:, None]
price = 50_000 + 3_000 * area[:, 0] + rng.normal(0, 40_000, 200)
price[-40::4] /= 10  # a digit lost in ten of the largest

plt.figure(layout="constrained")
plt.plot(area, price, ".", color="grey")
for name, model in (
    ("Least squares", LinearRegression()),
    ("Least absolute", ShuffleL1Regressor()),
):
    model.fit(area, price)
    print(f"{name}: {model.coef_[0]:,.0f} a square metre (the truth is 3,000)")
    plt.plot(area, model.predict(area), label=name)
plt.gca().set(xlabel="Area in square metres", ylabel="Price", title="Simulated house prices")
plt.legend()
plt.savefig("robust_regression.png")
print("Saved robust_regression.png")
