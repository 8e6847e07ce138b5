"""Run the benchmarks and print their tables as Markdown.

python benchmarks/run.py [--data FOLDER] [section ...]
"""

import single_thread  # noqa: F401, I001

import argparse
import warnings
from pathlib import Path

import beyond_memory
import classes
import features
import headline
import quantiles
import scaling
import research
import steps
import terms
import untuned
from data import Library

SECTIONS = {
    "dense": headline.dense_svm,
    "sparse": headline.sparse_svm,
    "lad": headline.lad,
    "typed": untuned.typed,
    "square": untuned.near_square,
    "team": untuned.team,
    "defaults": classes.defaults,
    "joint": classes.joint,
    "squared": classes.squared,
    "classes": classes.growth,
    "epochs": headline.epochs,
    "small": headline.small_fits,
    "curves": headline.curves,
    "penalties": features.penalties,
    "strengths": features.strengths,
    "steps": steps.steps,
    "research": research.research,
    "constraints": terms.constraints,
    "huber": terms.huber,
    "factors": terms.factors,
    "threads": features.threads,
    "paths": features.paths,
    "streams": features.streams,
    "interfaces": scaling.interfaces,
    "hashed": scaling.hashed,
    "growth": scaling.growth,
}
# These write files of many gigabytes, start a cluster or need R, so they run only when named.
ON_REQUEST = {
    "mapped": beyond_memory.mapped,
    "dask": beyond_memory.cluster,
    "grids": quantiles.grids,
    "bootstrap": quantiles.bootstrap,
    "effects": quantiles.effects,
}


def main() -> None:
    sections = SECTIONS | ON_REQUEST
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="section", help=", ".join(sections))
    parser.add_argument("--data", type=Path, help="a folder with problems.py and its data sets")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(sections):
        parser.error(f"unknown sections {sorted(unknown)}; choose from {list(sections)}")
    # Peers warn freely at loose tolerances. Our own warning means a broken promise.
    warnings.simplefilter("ignore")
    warnings.filterwarnings("error", "Shuffle")
    library = Library(arguments.data)
    for name in arguments.sections or SECTIONS:
        print(f"\n<!-- {name} -->\n")
        sections[name](library)


if __name__ == "__main__":
    main()
