# cython: language_level=3, boundscheck=False, wraparound=False
"""The loop of `minimize`. In Python, its checks would cost more than its steps."""

import numpy as np

from cpython.buffer cimport (
    PyBUF_STRIDES,
    PyBuffer_IsContiguous,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from libc.math cimport INFINITY
from libc.stdint cimport int64_t


cdef extern from "vectors.hpp" namespace "shuffleprox":
    bint descend(const double*, const double*, double, double*, int64_t)
    bint add_finite(const double*, double*, int64_t)


cdef object ARRAY = np.ndarray, FLOAT = np.dtype(float), empty = np.empty


cdef class Run:
    """Its iterate `x` after `t` steps. `convert(name, value, t)` gives what a callable returned as
    a plain array, and `fail(name, value, t)` raises an error for one that is not finite.
    With `n_averaged`, each step takes the mean subgradient of so many components."""

    cdef readonly object x
    cdef readonly int64_t t
    cdef object subgradient, prox, step, convert, fail, shape
    cdef Py_buffer like
    cdef const double* values
    cdef int64_t size, n_averaged

    def __cinit__(self, x, subgradient, n_averaged, prox, step, convert, fail):
        PyObject_GetBuffer(x, &self.like, PyBUF_STRIDES)
        self.x, self.shape, self.size = x, x.shape, x.size
        self.values = <const double*>self.like.buf
        self.subgradient, self.prox, self.step = subgradient, prox, step
        self.n_averaged, self.convert, self.fail = n_averaged, convert, fail

    def __dealloc__(self):
        PyBuffer_Release(&self.like)

    cdef double* address(self, array) except? NULL:
        """NULL unless it is laid out as x is."""
        if type(array) is not ARRAY or array.dtype != FLOAT:
            return NULL
        cdef Py_buffer view
        PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
        cdef bint fits = view.ndim == self.like.ndim and PyBuffer_IsContiguous(&view, b"C")
        fits = fits and <size_t>view.buf % sizeof(double) == 0
        for axis in range(view.ndim if fits else 0):
            fits = fits and view.shape[axis] == self.like.shape[axis]
        cdef double* start = <double*>view.buf
        PyBuffer_Release(&view)
        return start if fits else NULL

    cdef object plain(self, name, value, double** start):
        """The value as such an array, and where that starts."""
        start[0] = self.address(value)
        if start[0] == NULL:
            value = self.convert(name, value, self.t)
            start[0] = self.address(value)
        return value

    cdef object mean_subgradient(self):
        total = np.zeros(self.shape)
        cdef double* sums = self.address(total)
        cdef double* found
        for i in range(self.n_averaged):
            slope = self.plain("subgradient", self.subgradient(self.x, i), &found)
            if not add_finite(found, sums, self.size):
                self.fail("subgradient", slope, self.t)
        return total / self.n_averaged

    def take_steps(self, indices, total, observe=None):
        """One for each index. It adds the iterates to `total`, and shows `observe` the slopes."""
        cdef double* sums = self.address(total)
        cdef double* found
        cdef double* moved
        cdef double length
        if sums == NULL:
            raise ValueError("The total must be laid out as x is.")
        for i in indices:
            self.t += 1
            eta = self.step(self.t)
            length = eta if isinstance(eta, float) else self.convert("step", eta, self.t)
            if not 0 <= length < INFINITY:
                self.fail("step", eta, self.t)
            slope = self.mean_subgradient() if self.n_averaged else self.subgradient(self.x, i)
            slope = self.plain("subgradient", slope, &found)
            point = empty(self.shape)
            moved = self.address(point)
            if not descend(self.values, found, length, moved, self.size):
                self.fail("subgradient", slope, self.t)
            if observe is not None:
                observe(slope)
            if self.prox is not None:
                point = self.plain("prox", self.prox(point, eta), &moved)
            if not add_finite(moved, sums, self.size):
                self.fail("prox", point, self.t)
            self.x, self.values = point, moved
