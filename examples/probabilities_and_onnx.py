"""Calibrated probabilities, and export to ONNX. Needs onnx and onnxruntime."""

import numpy as np
from onnx import TensorProto, helper
from onnxruntime import InferenceSession
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from shuffleprox import ShuffleSVC

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)

# A joint model's scores compare with each other, so one temperature calibrates them all.
calibrated = CalibratedClassifierCV(ShuffleSVC(), method="temperature", ensemble=False).fit(X, y)
probabilities = calibrated.predict_proba(X_test)
print(f"Held-out log loss {log_loss(y_test, probabilities):.3f}")


def export(model):
    """As ONNX's LinearClassifier, which takes float32 rows and scores every class."""
    coef, intercept, classes = model.coef_, model.intercept_, model.classes_
    if len(classes) == 2:
        coef, intercept = np.r_[-coef, coef], np.r_[-intercept, intercept]
    is_text = isinstance(classes[0], str)
    node = helper.make_node(
        "LinearClassifier",
        ["X"],
        ["label", "scores"],
        domain="ai.onnx.ml",
        coefficients=coef.ravel().tolist(),
        intercepts=intercept.tolist(),
        **{"classlabels_strings" if is_text else "classlabels_ints": classes.tolist()},
    )
    tensor = helper.make_tensor_value_info
    rows = tensor("X", TensorProto.FLOAT, [None, model.n_features_in_])
    label = tensor("label", TensorProto.STRING if is_text else TensorProto.INT64, [None])
    scores = tensor("scores", TensorProto.FLOAT, [None, len(classes)])
    graph = helper.make_graph([node], "shuffleprox", [rows], [label, scores])
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 1)]
    return helper.make_model_gen_version(graph, opset_imports=opsets).SerializeToString()


model, rows = ShuffleSVC().fit(X, y), X_test.astype(np.float32)
labels, scores = InferenceSession(export(model)).run(None, {"X": rows})
print(f"ONNX agrees on {np.mean(labels == model.predict(X_test)):.0%} of the held-out rows")
