"""Linear SVMs and quantile regression by proximal shuffling, with a certified optimum."""

from pkgutil import extend_path

# In a checkout this folder hides the installed one, which alone holds the compiled extension.
__path__ = extend_path(__path__, __name__)

try:
    from shuffleprox import _core  # noqa: F401
except ImportError as error:
    raise ImportError(
        "shuffleprox's compiled extension is missing. In a checkout, run `pip install .` first."
    ) from error

from shuffleprox import prox, theory
from shuffleprox._estimators.path import regularization_path
from shuffleprox._minimize import minimize, schedule
from shuffleprox.classifier import ShuffleSVC
from shuffleprox.cross_validation import (
    ShuffleL1RegressorCV,
    ShuffleQuantileRegressorCV,
    ShuffleSVCCV,
)
from shuffleprox.display import ConvergenceDisplay
from shuffleprox.inference import Summary, summary
from shuffleprox.regressors import ShuffleL1Regressor, ShuffleQuantileRegressor

__version__ = "0.2.0"

__all__ = [
    "ConvergenceDisplay",
    "ShuffleL1Regressor",
    "ShuffleL1RegressorCV",
    "ShuffleQuantileRegressor",
    "ShuffleQuantileRegressorCV",
    "ShuffleSVC",
    "ShuffleSVCCV",
    "Summary",
    "minimize",
    "prox",
    "regularization_path",
    "schedule",
    "summary",
    "theory",
]
