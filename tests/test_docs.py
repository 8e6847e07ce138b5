import doctest
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shuffleprox

ROOT = Path(__file__).parents[1]
RECIPES = ("probabilities_and_onnx", "conformal_intervals")  # which have tests of their own


@pytest.mark.parametrize("name", shuffleprox.__all__)
def test_examples_run(name):
    runner = doctest.DocTestRunner()
    for test in doctest.DocTestFinder().find(getattr(shuffleprox, name), name, globs={}):
        runner.run(test)
    plt.close("all")
    assert runner.tries > 0
    assert runner.failures == 0


def test_the_reference_is_up_to_date():
    reference = runpy.run_path(str(ROOT / "docs" / "make_reference.py"))["reference"]
    assert reference() == (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "example",
    [path for path in sorted((ROOT / "examples").glob("*.py")) if path.stem not in RECIPES],
    ids=lambda path: path.stem,
)
def test_example_scripts_run(example, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(example))
    plt.close("all")
    assert capsys.readouterr().out
    assert (
        example.stem in ("quickstart", "search_over_orders")
        or (tmp_path / f"{example.stem}.png").exists()
    )


def test_the_hard_instance_costs_the_square_root_of_n():
    gap = runpy.run_path(str(ROOT / "experiments" / "hard_instance.py"))["gap"]
    n, eta = 512, 1 / (2 * 512 * 512**-0.25 * 2**-0.5)
    assert gap(n, "rr", eta, 0) == pytest.approx(eta * (n / 8) ** 0.5, rel=0.05)
    assert gap(n, "iid", eta, 0) < 2 * eta


def test_the_recipe_for_conformal_intervals():
    found = runpy.run_path(str(ROOT / "examples" / "conformal_intervals.py"))
    assert found["plain"] < 0.8
    assert found["covered"] == pytest.approx(0.9, abs=0.025)


def test_the_recipes_for_probabilities_and_onnx():
    found = runpy.run_path(str(ROOT / "examples" / "probabilities_and_onnx.py"))
    probabilities, y, model = found["probabilities"], found["y_test"], found["model"]
    confidence, is_right = probabilities.max(axis=1), probabilities.argmax(axis=1) == y
    assert confidence.mean() == pytest.approx(is_right.mean(), abs=0.03)
    assert_allclose(found["scores"], model.decision_function(found["X_test"]), atol=1e-4)

    rows, names = found["rows"], np.array(["even", "odd"])[y % 2]
    model = shuffleprox.ShuffleSVC(loss="squared_hinge").fit(rows, names)
    labels, scores = found["InferenceSession"](found["export"](model)).run(None, {"X": rows})
    assert_array_equal(labels, model.predict(rows))
    assert_allclose(scores[:, -1], model.decision_function(rows), atol=1e-3)
