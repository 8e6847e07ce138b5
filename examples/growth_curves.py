"""Quantile curves that never fall with age, from a spline whose weights must rise."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import LinearConstraint
from sklearn.preprocessing import SplineTransformer

from shuffleprox import ShuffleQuantileRegressor

rng = np.random.default_rng(0)
age = 18 * rng.beta(1, 1.3, (600, 1))
typical = 50 + 35 * (1 - np.exp(-age)) + 3.5 * np.minimum(age, 16) + 30 / (1 + np.exp(12 - age))
height = np.ravel(typical * rng.lognormal(0, 0.045, age.shape))

spline = SplineTransformer(n_knots=16).fit(age)
X, quantiles = spline.transform(age), [0.05, 0.5, 0.95]
# A B-spline rises if each weight is at least the one before.
rising = LinearConstraint(np.diff(np.eye(X.shape[1]), axis=0), lb=0)

grid = np.linspace(age.min(), age.max(), 300)[:, None]
plt.plot(age, height, ".", color="lightgrey")
for label, constraints, style in (("Free", None, "C1:"), ("Rising", rising, "C0-")):
    model = ShuffleQuantileRegressor(quantiles, constraints=constraints).fit(X, height)
    curves = model.predict(spline.transform(grid))
    fall = (np.maximum.accumulate(curves) - curves).max()
    print(f"{label}: the curves fall by up to {fall:.1f} cm")
    plt.plot(grid, curves, style)[0].set_label(label)

plt.gca().set(xlabel="Age, years", ylabel="Height, cm", title="Simulated heights: 5%, 50% and 95%")
plt.legend()
plt.savefig("growth_curves.png")
print("Saved growth_curves.png")
