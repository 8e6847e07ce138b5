"""Parts of the docstrings that the estimators share."""

from collections.abc import Callable
from textwrap import indent

_SOLVER = """\
shuffle : {"rr", "ss", "ig", "gd", "iid", "grab"}, default="rr"
    The order of Algorithm 1: a fresh permutation each epoch, one permutation reused, the rows
    as given, one step an epoch on the mean subgradient, draws with replacement, or gradient
    balancing. With a numeric `tol` it changes the route, not the optimum. Under "ig" and "gd"
    the result does not depend on `random_state`.
max_iter : int or None, default=None
    The most passes over the data for each problem; a pass over a tenth of the rows counts a
    tenth. With `tol=None`, the exact number of epochs. None is 10,000 passes, or 100 epochs.
learning_rate : {"linear", "invsqrt", "inverse", "constant"}, default="linear"
    Step t of T is eta times (T - t + 1) / T, 1 / sqrt(t), 1 / t or 1.
eta0 : float, list of float or "auto", default="auto"
    eta, or one for each problem as in `eta_`. "auto" sets it from the data, the schedule and
    the order.
precondition : bool, default=True
    Run Algorithm 1 in scaled or whitened coordinates, which changes its path but not the
    problem. If False it runs in the data's own, from weights and an intercept of 0.
iterate : {"last", "suffix", "average"}, default="last"
    With `tol=None`, return the last iterate, the mean of the last epoch's, or the mean of all.
positive : bool, default=False
    Keep every weight at 0 or above.
bounds : (low, high) or None, default=None
    Limits on the weights: each None, a number, or one number a feature.
constraints : LinearConstraint, list of them or None, default=None
    SciPy's `lb <= A @ w <= ub`, dense or sparse, on the weights of each class or quantile and not
    on the intercept. Each holds to within 1e-14 of the size of its terms. They may be redundant,
    but not infeasible, and cannot be used with `tol=None` or in `partial_fit`.
penalty_factor : array-like of shape (n_features,) or None, default=None
    Multiplies each weight's penalty, as given: from 0, which leaves it unpenalised, to 1e30.
fit_intercept : bool, default=True
    Fit an intercept. It is never penalised.
random_state : int, RandomState, Generator or None, default=None
    Seeds the permutations and the draws of rows. With a numeric `tol`, None is one fixed seed.
verbose : int, default=0
    If positive, print the passes, objective and gap as the fit goes.
record_history : bool, default=False
    Keep those figures in `history_`."""

_SINGLE = """\
warm_start : bool, default=False
    Start from the last fit's model.
n_jobs : int or None, default=None
    Threads for the quantiles, the classes against the rest, or one large problem's passes.
    The result is the same for any number."""

_TOL = """\
    Refine until `dual_gap_` is at most `tol` times the objective. None runs Algorithm 1 alone.
    From 1e-6 down, with at most 512 features, the weights are the exact solution's."""

_SEARCH = """\
cv : int, splitter or iterable of splits, default=5
    As in scikit-learn. An int gives stratified folds for a classifier.
refit : bool, default=True
    Fit all the rows at the best value. If False, average the folds' models at that value,
    which leaves no `objective_`, `dual_gap_` or `eta_`.
n_jobs : int or None, default=None
    Threads for the folds. The result is the same for any number."""

_ATTRIBUTES = """\
objective_ : float or ndarray
    Each problem's objective, in the shape of `intercept_`, or (1,) for a joint model.
dual_gap_ : float or ndarray
    An upper bound on `objective_` less the optimal objective, rounding errors included.
eta_ : float or ndarray
    Each problem's eta, in the shape of `objective_`, or 0 if Algorithm 1 did not run.
    With the same seed, `eta0=eta_` repeats the fit. A search's is that of its final fit, which
    the plain estimator repeats.
n_iter_ : int
    The most passes that any problem took, rounded up.
history_ : dict of ndarray
    With `record_history=True`, the columns "problem", "stage", "passes", "seconds",
    "objective" and "gap", with a line for each epoch or round. The seconds leave out
    the work that only the records need.
n_features_in_ : int
    The number of features.
feature_names_in_ : ndarray of str
    The features' names, if X had any."""

_RANK = """\
rank_ : int
    The rank of X's columns, centred if there is an intercept. Set with no penalty and a numeric
    `tol`, unless the columns are too many. Columns that cancel to within a few units in their
    last place count as collinear."""

_PARTS = {
    "solver": _SOLVER,
    "single": _SINGLE,
    "tol": _TOL,
    "search": _SEARCH,
    "fitted": _ATTRIBUTES,
    "rank": _RANK,
}


def with_shared_docs[Documented: Callable[..., object]](documented: Documented) -> Documented:
    """Replace each line that reads `<name>` with that shared part."""
    lines = []
    for line in (documented.__doc__ or "").split("\n"):
        name = line.strip()
        is_part = name.startswith("<") and name[1:-1] in _PARTS
        lines.append(indent(_PARTS[name[1:-1]], line[: line.index("<")]) if is_part else line)
    documented.__doc__ = "\n".join(lines)
    return documented
