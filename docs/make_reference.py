"""Write reference.md from the docstrings: python docs/make_reference.py"""

import inspect
import re
from pathlib import Path
from textwrap import dedent
from typing import Any

import shuffleprox

METHODS = (
    "fit",
    "partial_fit",
    "predict",
    "decision_function",
    "score",
    "sparsify",
    "densify",
    "plot",
    "from_estimator",
    "to_frame",
    "test_equal_slopes",
)
LISTS = ("Parameters", "Attributes", "Returns")


def as_markdown(docstring: str, seen: set[str]) -> str:
    """Turn numpydoc into Markdown. A long entry that is in `seen` is only named."""
    summary, *sections = re.split(r"^(\w+)\n-{4,}\n", docstring, flags=re.MULTILINE)
    parts = [summary.strip()]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title in LISTS:
            lines, repeated = [], []
            for head, text in re.findall(r"^(\S.*)\n?((?:    .*\n?)*)", body, re.MULTILINE):
                name, _, kind = head.partition(" : ")
                line = (
                    f"- `{name}`"
                    + f" ({kind})" * bool(kind)
                    + (": " + " ".join(text.split())).rstrip(": ")
                )
                (repeated if line in seen and text else lines).append(
                    f"`{name}`" if line in seen and text else line
                )
                seen.add(line)
            lines += [f"- As above: {', '.join(repeated)}."] * bool(repeated)
            if lines != ["- `self`"]:
                parts.append(f"{title}:\n\n" + "\n".join(lines))
        else:
            parts.append(dedent(body).strip())
    return re.sub(
        r"^>>>.*(?:\n.+)*", r"```pycon\n\g<0>\n```", "\n\n".join(parts), flags=re.MULTILINE
    )


def describe(name: str, thing: Any, depth: int, seen: set[str]) -> list[str]:
    parts = [f"{'#' * depth} `{name}`"]
    if not (inspect.ismodule(thing) or thing is shuffleprox.Summary):  # which users never construct
        signature = inspect.signature(thing)
        bare = [
            p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"
        ]
        parts.append(f"`{name}{inspect.Signature(bare)}`")
    parts.append(as_markdown(inspect.getdoc(thing) or "", seen))
    for member in thing.__all__ if inspect.ismodule(thing) else METHODS:
        own = getattr(thing, member, None)
        is_ours = own is not None and own.__module__.startswith("shuffleprox")
        if is_ours and own.__doc__ not in seen:
            seen.add(own.__doc__)
            parts += describe(f"{name}.{member}", own, depth + 1, seen)
    return parts


def reference() -> str:
    parts = [
        "# Reference",
        "Generated from the docstrings by `python docs/make_reference.py`. A method that several "
        "estimators share appears under the first of them.",
    ]
    seen: set[str] = set()
    first = ["ShuffleSVC", "ShuffleL1Regressor", "ShuffleQuantileRegressor"]
    for name in dict.fromkeys(
        [*first, *sorted(shuffleprox.__all__, key=lambda n: not n.endswith("CV"))]
    ):
        parts += describe(name, getattr(shuffleprox, name), 2, seen)
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(reference(), encoding="utf-8")
