import matplotlib
import pytest

from shuffleprox import _core

matplotlib.use("Agg")


@pytest.fixture(params=_core.instruction_sets())
def instruction_set(request):
    _core.use_instruction_set(request.param)
    yield request.param
    _core.use_instruction_set(_core.instruction_sets()[-1])
