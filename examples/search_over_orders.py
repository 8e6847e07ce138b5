"""With `tol=None` and few epochs the order matters, most of all if the rows are sorted."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, StratifiedKFold

from shuffleprox import ShuffleSVC

X, y = load_digits(return_X_y=True)
X, y = X[np.argsort(y, kind="stable")], np.sort(y)

search = GridSearchCV(
    ShuffleSVC(tol=None, max_iter=5, precondition=False, random_state=0),
    {"shuffle": ["rr", "ss", "ig", "gd", "iid", "grab"]},
    cv=StratifiedKFold(5, shuffle=True, random_state=0),
).fit(X, y)

results = search.cv_results_
for order, score in zip(results["param_shuffle"], results["mean_test_score"], strict=True):
    print(f"{order:>4}: held-out accuracy {score:.3f} after five epochs")
