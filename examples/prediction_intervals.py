"""An 80% prediction interval from three quantiles in one fit."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

from shuffleprox import ShuffleQuantileRegressorCV

X, y = load_diabetes(return_X_y=True, scaled=False)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
model = ShuffleQuantileRegressorCV([0.1, 0.5, 0.9], random_state=0).fit(X_train, y_train)
low, median, high = model.predict(X_test).T
coverage = ((low <= y_test) & (y_test <= high)).mean()
print(f"alpha = {model.alpha_:.2g}; the 80% interval holds {coverage:.0%} of the held-out patients")

order, position = np.argsort(median), np.arange(len(median))
plt.fill_between(position, low[order], high[order], alpha=0.3, label="10% to 90%")
plt.plot(position, median[order], label="Median")
plt.plot(position, y_test[order], ".", color="black", label="Observed")
plt.gca().set(xlabel="Held-out patients, by predicted median", ylabel="Disease progression")
plt.legend()
plt.savefig("prediction_intervals.png")
print("Saved prediction_intervals.png")
