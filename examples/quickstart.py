"""Fit raw, unscaled data with no tuning, and read off how near the optimum the result is."""

import numpy as np
from sklearn.datasets import load_breast_cancer, load_diabetes

from shuffleprox import ShuffleL1Regressor, ShuffleSVC

X, y = load_breast_cancer(return_X_y=True)
svm = ShuffleSVC(shuffle="rr", random_state=0).fit(X, y)
print(f"Breast cancer, linear SVM: training accuracy {svm.score(X, y):.3f}")
print(f"  objective {svm.objective_[0]:.6f}, at most {svm.dual_gap_[0]:.1e} above the optimum")

X, y = load_diabetes(return_X_y=True, scaled=False)
lad = ShuffleL1Regressor(random_state=0).fit(X, y)
print(f"Diabetes, least absolute deviations: mean error {np.abs(lad.predict(X) - y).mean():.2f}")
print(f"  objective {lad.objective_:.6f}, at most {lad.dual_gap_:.1e} above the optimum")
