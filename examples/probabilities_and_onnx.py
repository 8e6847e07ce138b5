"""Calibrated probabilities, and export to ONNX. Needs skl2onnx and onnxruntime."""

import numpy as np
from onnxruntime import InferenceSession
from skl2onnx import to_onnx
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.svm import LinearSVC

from shuffleprox import ShuffleSVC

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)

# A joint model's scores compare with each other, so one temperature calibrates them all.
calibrated = CalibratedClassifierCV(ShuffleSVC(), method="temperature", ensemble=False).fit(X, y)
probabilities = calibrated.predict_proba(X_test)
print(f"Held-out log loss {log_loss(y_test, probabilities):.3f}")


def export(model, rows):
    """A LinearSVC with the same fitted attributes predicts the same, and skl2onnx knows it."""
    twin = LinearSVC()
    twin.coef_, twin.intercept_, twin.classes_ = model.coef_, model.intercept_, model.classes_
    return to_onnx(twin, rows[:1]).SerializeToString()


model, rows = ShuffleSVC().fit(X, y), X_test.astype(np.float32)
labels, scores = InferenceSession(export(model, rows)).run(None, {"X": rows})
print(f"ONNX agrees on {np.mean(labels == model.predict(X_test)):.0%} of the held-out rows")
