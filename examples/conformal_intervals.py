"""Intervals whose coverage holds on average, however wrong the linear model is. It needs MAPIE."""

from mapie.regression import ConformalizedQuantileRegressor
from sklearn.datasets import make_friedman1
from sklearn.model_selection import train_test_split

from shuffleprox import ShuffleQuantileRegressor

X, y = make_friedman1(6000, 50, noise=1.0, random_state=0)
X_train, X_rest, y_train, y_rest = train_test_split(X, y, train_size=300, random_state=0)
X_held, X_test, y_held, y_test = train_test_split(X_rest, y_rest, train_size=2000, random_state=0)

# MAPIE takes one model for each quantile, in this order.
low, high, median = (ShuffleQuantileRegressor(q).fit(X_train, y_train) for q in (0.05, 0.95, 0.5))
conformal = ConformalizedQuantileRegressor([low, high, median], confidence_level=0.9, prefit=True)
_, intervals = conformal.conformalize(X_held, y_held).predict_interval(X_test)

plain = ((low.predict(X_test) <= y_test) & (y_test <= high.predict(X_test))).mean()
covered = ((intervals[:, 0, 0] <= y_test) & (y_test <= intervals[:, 1, 0])).mean()
print(f"The 90% intervals hold {plain:.0%} of new rows as fitted, and {covered:.0%} conformalised")
