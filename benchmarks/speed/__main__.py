"""Time skdeep beside scikit-learn, PyTorch and JAX, on one machine in one run.

    python benchmarks/speed                    # everything: about an hour on two cores
    python benchmarks/speed standard serving   # some sections
    python benchmarks/speed avx2 --data DIR    # with local copies of the data

doc/speed.md has the method.
"""

import argparse
import os
import warnings
from functools import partial

import generative
import sharing
import training
import usage

SECTIONS = {
    "standard": partial(training.compare, training.STANDARD),
    "shapes": partial(training.compare, training.SHAPES),
    "stacks": partial(training.compare, training.STACKS),
    "avx2": partial(training.compare, training.STANDARD, avx2=True),
    "serving": usage.serving,
    "ensembles": usage.ensembles,
    "text": usage.text,
    "generative": generative.compare,
    "sharing": sharing.count,
    "streaming": usage.streaming,
    "search": usage.search,
    "crowding": usage.crowding,
    "scaling": usage.scaling,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS), help=", ".join(SECTIONS))
    parser.add_argument("--data", help="a folder with mnist.npz, newsgroups.npz and tabular/letter.csv.gz")
    args = parser.parse_args()
    os.environ["PYTHONWARNINGS"] = "ignore"  # scikit-learn warns of every fixed-length fit, in workers too
    warnings.simplefilter("ignore")
    if args.data:
        os.environ["SKDEEP_BENCHMARK_DATA"] = args.data
    for section in args.sections:
        print(f"\n## {section}\n", flush=True)
        SECTIONS[section]()
