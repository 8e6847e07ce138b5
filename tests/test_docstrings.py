import doctest

import matplotlib.pyplot as plt
import pytest

import shuffleprox


@pytest.mark.parametrize("name", shuffleprox.__all__)
def test_examples_run(name):
    runner = doctest.DocTestRunner()
    for test in doctest.DocTestFinder().find(getattr(shuffleprox, name), name, globs={}):
        runner.run(test)
    plt.close("all")
    assert runner.tries > 0
    assert runner.failures == 0
