"""The defaults on studies that violate the model, compared with mashr and Benjamini-Hochberg.

python -m benchmarks.trials [NAME ...] [--runs 20] [--real DIRECTORY] [--rscript PATH] [--seed N]

A call is an entry with an lfsr, an s-value or a false discovery rate below 0.05. It is wrong if the
effect is zero or has the opposite sign.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats

import mixcor_ppl as mc

from .harness import build_parser, ignore_diagnostics, make_run_rngs
from .inputs import compute_p_values
from .mashr_runner import add_mashr_options, run_mashr
from .report import print_header, print_row
from .scoring import CALL_THRESHOLD, ListScore, format_list_scores, score_intervals, score_lists
from .studies import REAL_TRIALS, TRIALS, Study

LIST_COLUMNS = ("ours lfsr", "ours s-value", "mashr lfsr", "mashr s-value", "BH")


def score_benjamini_hochberg(z: np.ndarray, B: np.ndarray) -> ListScore:
    """Score the procedure's calls among the observed z-scores (n,)."""
    is_called = stats.false_discovery_control(compute_p_values(z)) < CALL_THRESHOLD
    return ListScore.from_calls(np.sign(z) * is_called, np.full(len(z), CALL_THRESHOLD), B)


def run_trial(name: str, simulate: Callable[..., Study], options: argparse.Namespace) -> None:
    """Run one design repeatedly, and print its row."""
    intervals, truths = [], []
    scores = defaultdict[str, list[ListScore]](list)
    diagnostic_counts = Counter[str]()
    for run, rng in enumerate(make_run_rngs(options, name)):
        study = simulate(rng)
        data = mc.Data(study.Z, study.Shat, df=study.df, groups=study.groups)
        fit = mc.map_fit(data, V=study.given_V)
        diagnostic_counts.update(list(fit.doubts))
        if study.given_V is None:
            intervals.append(mc.confint(fit, data).to_numpy())
            truths.append(np.broadcast_to(study.rho, len(intervals[-1])))
        if study.B is None:
            continue
        effects, observed = mc.shrink(fit, data), ~np.isnan(study.Z)
        B = study.B[observed]
        lists = {"ours": (effects.mean, effects.lfsr)}
        if options.rscript and run < options.mashr_runs:
            arrays = {"Z": study.Z, "Shat": study.Shat, "df": study.df}
            values = run_mashr(options.rscript, "workflow", options.limit, **arrays).values
            if values is not None:
                lists["mashr"] = tuple(values.reshape(2, *study.Z.shape))
        for method, (mean, lfsr) in lists.items():
            by_lfsr, by_svalue = score_lists(mean[observed], lfsr[observed], B)
            scores[f"{method} lfsr"].append(by_lfsr)
            scores[f"{method} s-value"].append(by_svalue)
        scores["BH"].append(score_benjamini_hochberg(data.z[observed], B))

    accuracy = ["", "", ""]
    if intervals:
        score = score_intervals(np.concatenate(intervals), np.concatenate(truths))
        accuracy = [f"{score.rmse:.3f}", f"{score.coverage:.2f}", f"{score.mean_width:.3f}"]
    print_row(
        name,
        *(text.replace("nan", "") for text in accuracy),
        *(format_list_scores(scores[column]) for column in LIST_COLUMNS),
        ", ".join(f"{code} {count}" for code, count in diagnostic_counts.items()),
    )


def main() -> None:
    parser = build_parser(__doc__, run_count=20)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--real", type=Path, help="the directory of the real samples")
    add_mashr_options(parser)
    parser.add_argument("--mashr-runs", type=int, default=1, help="run mashr in the first N runs")
    options = parser.parse_args()
    ignore_diagnostics()
    designs = dict(TRIALS)
    if options.real:
        for name, resample in REAL_TRIALS.items():
            designs[name] = partial(resample, directory=options.real)
    print(
        f"Seed {options.seed}; {options.runs} runs; calls are right / wrong (realised; claimed)\n"
    )
    print_header("Trial", "RMSE", "Covers", "Width", *LIST_COLUMNS, "Warnings")
    for name in options.names or designs:
        run_trial(name, designs[name], options)


if __name__ == "__main__":
    main()
