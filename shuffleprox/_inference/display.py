"""A summary as text, as HTML and as a plot."""

import html
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from shuffleprox._typing import Indices

if TYPE_CHECKING:
    from shuffleprox.inference import Summary

_PANEL_WIDTH, _PANEL_HEIGHT = 3.2, 2.4  # inches
_MOST_PANELS = 36


def _heading(summary: Summary) -> str:
    clusters = "" if summary.n_clusters is None else f" in {summary.n_clusters:,} clusters"
    return f"Quantile regression on {summary.n_obs:,} rows{clusters}, with {summary.se} errors"


def _tables(summary: Summary) -> Iterator[tuple[str, list[list[str]]]]:
    """A caption and the lines of cells for each quantile, the header first."""
    tail = 100 * (1 - summary.level) / 2
    header = ["", "coef", "stderr", "t", "p-value", f"{tail:g}%", f"{100 - tail:g}%"]
    formats = (".6g", ".4g", ".2f", ".3g", ".6g", ".6g")
    for quantile, values in zip(np.atleast_1d(summary.quantile), summary._values(), strict=True):
        lines = [
            [summary.names[term], *map(format, values[term], formats, strict=True)]
            for term in summary._errors.shown
        ]
        yield f"Quantile {quantile:g}", [header, *lines]


def as_text(summary: Summary) -> str:
    parts = [_heading(summary)]
    for caption, lines in _tables(summary):
        for line in lines:
            line[0] = line[0] if line[0].isprintable() else repr(line[0])
        first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
        rows = (
            "  ".join([name.ljust(first), *map(str.rjust, cells, widths, strict=True)])
            for name, *cells in lines
        )
        parts.append("\n".join([caption, *rows]))
    return "\n\n".join([*parts, *summary.notes])


def as_html(summary: Summary) -> str:
    def tagged(tag: str, *texts: str) -> str:
        return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

    parts = [tagged("p", _heading(summary))]
    for caption, (header, *lines) in _tables(summary):
        body = "".join(
            f"<tr>{tagged('th', name)}{tagged('td', *cells)}</tr>" for name, *cells in lines
        )
        head = f"{tagged('caption', caption)}<thead><tr>{tagged('th', *header)}</tr></thead>"
        parts.append(f"<table>{head}<tbody>{body}</tbody></table>")
    parts.append(tagged("p", *summary.notes))
    # These classes keep a notebook from reading dollar signs in names as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def plot(summary: Summary, terms: Indices, axes: Any) -> Any:
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError("Summary.plot needs matplotlib, the `plot` extra.") from error
    if axes is None:
        if len(terms) > _MOST_PANELS:
            raise ValueError(
                f"{len(terms):,} panels are too many. Pass up to {_MOST_PANELS} names."
            )
        width = math.ceil(math.sqrt(len(terms)))
        height = math.ceil(len(terms) / width)
        figure = plt.figure(
            figsize=(_PANEL_WIDTH * width, _PANEL_HEIGHT * height), layout="constrained"
        )
        axes = [figure.add_subplot(height, width, at + 1) for at in range(len(terms))]
    axes = np.ravel(axes)
    if len(axes) < len(terms):
        raise ValueError(f"{len(terms)} coefficients need as many axes. Got {len(axes)} instead.")
    order = np.argsort(np.atleast_1d(summary.quantile))
    quantiles, values = np.atleast_1d(summary.quantile)[order], summary._values()[order]
    for term, ax in zip(terms, axes, strict=False):
        coef, *_, low, high = values[:, term].T
        (line,) = ax.plot(quantiles, coef, marker=".")
        band = ax.fill_between if len(quantiles) > 1 else ax.vlines
        band(quantiles, low, high, color=line.get_color(), alpha=0.3)
        if low.min() < 0 < high.max():
            ax.axhline(0, color="grey", linewidth=0.8)
        ax.set_xlabel("Quantile")
        ax.set_title(summary.names[term], parse_math=False)
    return axes
