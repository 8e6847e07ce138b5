"""`partial_fit`, and the state that it keeps between calls and takes over from `fit`."""

from typing import Any, Self

import numpy as np

from shuffleprox._data.blocks import Block
from shuffleprox._data.checks import is_dask
from shuffleprox._data.labels import Encoding
from shuffleprox._data.prepare import make_block
from shuffleprox._estimators.base import ShuffleModel
from shuffleprox._estimators.blas import single_threaded_blas
from shuffleprox._estimators.layout import Layout, check_model_size, count_lines
from shuffleprox._estimators.parameters import check_parameters, make_settings, read_steps
from shuffleprox._estimators.terms import Terms, check_factor_order, refuse_constraints
from shuffleprox._estimators.training import Training
from shuffleprox._solver.solve import Solution
from shuffleprox._solver.stream import Stream
from shuffleprox._typing import Array

_UNSEEN, _WEIGHTLESS, _WEIGHTED = range(3)  # what a stream has shown of a class


class StreamingModel(ShuffleModel):
    def _after_fit(self, training: Training, solutions: list[Solution]) -> None:
        design = training.design(training.penalty(getattr(self, self._strength_name)))
        encoding, units = training.encoding, np.array([each.objective for each in solutions])
        if (loss := training.tasks[0].loss).softness and not loss.one_sided:
            units += loss._replace(epsilon=0.0).hidden_residual(abs(units[0]))
        stream = Stream.after_fit(
            design, training.layout.columns, encoding.total_weight, solutions[0].scale, units
        )
        self._keep_stream(stream, np.where(encoding.weight > 0, _WEIGHTED, _WEIGHTLESS))

    def _after_sparsify(self) -> None:
        if hasattr(self, "_stream_state"):
            stream = self._stream()
            stream.lighten(self.coef_.indices)
            self._keep_stream(stream, self._label_states)

    def _stream(self) -> Stream:
        return Stream(getattr(self, "_stream_state", None), getattr(self, "_stream_frame", None))

    def _keep_stream(self, stream: Stream, label_states: Array) -> None:
        # The state is plain arrays and numbers. The frame is rebuilt from it after a pickle.
        self._stream_state, self._stream_frame = stream.state, stream.frame.made
        self._label_states = label_states

    def __getstate__(self) -> dict[str, Any]:
        return {
            key: value for key, value in super().__getstate__().items() if key != "_stream_frame"
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "seen" in (old := state.get("_stream_state") or {}):  # as 0.1.0 stored it
            n_labels = len(state.get("classes_", [None]))
            self._keep_stream(Stream.from_first_format(old), np.full(n_labels, _WEIGHTED))

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, labels: Array | None) -> Self:
        with self._unchanged_on_error():
            check_parameters(self)
            check_factor_order(self, X)
            read_steps(self, 1)
            refuse_constraints(self, "in partial_fit", "fit")
            if is_dask(X):
                raise TypeError(
                    "partial_fit takes batches in memory. Give a Dask collection to fit."
                )
            is_first = not hasattr(self, "coef_")
            rows = self._check_rows(X, reset=is_first)
            class_weight = getattr(self, "class_weight", None)
            block, encoding = make_block(
                rows, y, sample_weight, self._has_labels, class_weight, labels
            )
            label_states = self._label_states_after(block, encoding)
            is_learnt = label_states != _WEIGHTLESS
            tasks, _ = self._tasks(encoding._replace(weight=1.0 * (is_learnt | ~is_learnt.any())))
            check_model_size(count_lines(tasks), rows.n_columns)
            stream, terms = self._stream(), Terms.of(self, rows.n_columns)
            coef = None if is_first else self._dense_coef()
            columns = stream.choose_columns(rows, terms.needed, coef)
            layout = Layout.of(columns, tasks, labels, self._is_flat())
            if coef is not None and len(coef) != len(layout.solved):
                raise ValueError("partial_fit needs the same number of quantiles at every call.")
            models = np.zeros((len(tasks), columns.size + 1, *tasks[0].outputs))
            if coef is not None:
                models = layout.models(coef, self.intercept_)
            penalty = self._penalty(
                getattr(self, self._strength_name),
                stream.state["weight"] + encoding.total_weight or 1.0,
                terms.penalty(columns),
            )
            block.rows = columns.narrow(rows)
            settings, fit_intercept = make_settings(self), bool(self.fit_intercept)
            with single_threaded_blas():
                stream.learn(
                    block, encoding.total_weight, tasks, models, penalty, settings, fit_intercept
                )
            self._forget_certificate()
            self.__dict__.update(layout.attributes(models), n_iter_=1)
            self._keep_stream(stream, label_states)
        return self

    def _label_states_after(self, block: Block, encoding: Encoding) -> Array:
        states = np.where(encoding.weight > 0, _WEIGHTED, _UNSEEN)
        if encoding.labels is not None and block.weight is not None and encoding.total_weight:
            states[block.y] = np.maximum(states[block.y], _WEIGHTLESS)
        return np.maximum(states, getattr(self, "_label_states", _UNSEEN))
