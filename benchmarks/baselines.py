"""The three scripted baselines on all 900 trials: `python -m benchmarks.baselines [OVERRIDE]...`."""

import sys
import tempfile
from pathlib import Path

import pandas as pd

import proctor


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        study = Path(folder, "study")
        status = proctor.run(
            study, ["oracle", "literal", "still"], ["record=false", *sys.argv[1:]], workers=2
        )
        results = pd.read_csv(proctor.report(study).index.with_name("results.csv"))
    print(f"{status.total.scored} attempts scored, {status.total.voids} void")
    for rows in ("task", "condition"):
        groups = pd.concat([results, results.assign(**{rows: "all"})]).groupby([rows, "policy"])["success"]
        print(groups.agg(lambda wins: f"{wins.sum()}/{len(wins)}").unstack(), end="\n\n")
    failures = results[results["success"] == 0]
    print(pd.crosstab(failures["failure_mode"], failures["policy"]))


if __name__ == "__main__":
    main()
