"""`mixcor fit`."""

from functools import partial
from typing import Annotated, Any, Literal

import typer

import mixcor_ppl as mc

from ..exceptions import InputError, check_reliable
from .messages import defer_warnings
from .options import (
    Files,
    Level,
    ModelOptions,
    OptionalPath,
    ReaderOptions,
    StrongOptions,
    Values,
    file_option,
    flag,
    option,
)
from .outputs import (
    FIGURE_SUFFIXES,
    TABLE_SUFFIXES,
    OutputTransaction,
    has_suffix,
    validate_outputs,
)


def run_fit(
    files: Files,
    *,
    out: Annotated[OptionalPath, file_option("Save as .json for shrink or .rds for mashr.")] = None,
    pairs: Annotated[OptionalPath, file_option("Write every pair's estimate and interval.")] = None,
    v_out: Annotated[OptionalPath, file_option("Write V as a matrix, for --fixed-v.")] = None,
    plot: Annotated[OptionalPath, file_option("Plot the fit, as .png, .pdf or .svg.")] = None,
    plot_patterns: Annotated[OptionalPath, file_option("Plot the main patterns.")] = None,
    strong_out: Annotated[OptionalPath, file_option("Write the strong set, for shrink.")] = None,
    mtag: Annotated[
        OptionalPath, file_option("Write the noise covariance for MTAG's --residcov_path, as .txt.")
    ] = None,
    as_json: Annotated[bool, flag("--json", "Print the result as JSON.")] = False,
    level: Level = 0.95,
    reader: ReaderOptions,
    model: ModelOptions,
    strong_options: StrongOptions,
    contrast: Annotated[
        Values,
        option(
            "SPEC",
            "Model differences: from a baseline's name, from the 'mean', by a formula such as "
            "'a - b' (repeat for more), or by the rows of a .csv file.",
        ),
    ] = None,
    prior: Annotated[
        Literal["nullbiased", "uniform"], typer.Option(help="Penalty on the weights.")
    ] = "nullbiased",
    max_iter: Annotated[int, option("N", "Maximum number of iterations.", min=1)] = 1000,
) -> None:
    """Estimate the noise correlation, with its interval.

    The rows should be all the tests or a random subset, not the top hits.
    A LIST is comma-separated, or given by repeating the option.
    """
    import numpy as np

    from ..files.excel import check_row_capacity
    from .report import FitReport
    from .study import list_input_paths, read_study

    validate_outputs(
        [*list_input_paths(files, reader, model), *strong_options.paths, *(contrast or ())],
        out=(out, (".json", ".rds")),
        pairs=(pairs, TABLE_SUFFIXES),
        v_out=(v_out, TABLE_SUFFIXES),
        mtag=(mtag, (".txt",)),
        plot=(plot, FIGURE_SUFFIXES),
        plot_patterns=(plot_patterns, FIGURE_SUFFIXES),
        strong_out=(strong_out, TABLE_SUFFIXES),
    )
    if strong_out and not strong_options.strong:
        raise InputError("--strong-out writes the strong set, so it needs --strong.")
    if strong_options.strong and model.ulist:
        raise InputError("--strong is for learning the default patterns, which --ulist replaces.")
    if reader.ld_scores and has_suffix(out, ".rds"):
        raise InputError(f"Cannot write {out}: mashr has no LD scores. Give --out a .json file.")

    study = read_study(files, reader, model, strong_options, contrast)
    R = len(study.conditions)
    for path, row_count in ((pairs, R * (R - 1) // 2), (strong_out, study.strong_row_count)):
        if path and has_suffix(path, ".xlsx"):
            check_row_capacity(path, row_count)

    with defer_warnings():
        fit = study.estimate(mc.map_fit, strong=study.strong_data, prior=prior, max_iter=max_iter)
        settings: dict[str, Any] = {"level": level, "groups": study.groups}
        intervals = None if fit.V_fixed else mc.confint(fit, study.data, details=True, **settings)
        report = FitReport(fit, intervals, level, study)
        with OutputTransaction() as outputs:
            if plot:
                pair_intervals = None if intervals is None else intervals[: len(report.pairs)]
                draw = partial(
                    mc.plots.overview, fit, study.data, intervals=pair_intervals, **settings
                )
                outputs.write_figure(plot, draw)
            if plot_patterns:
                outputs.write_figure(plot_patterns, partial(mc.plots.patterns, fit))
            if strong_out:
                outputs.write_table(strong_out, [_to_wide_frame(study.strong_table)])
            if pairs:
                outputs.write_table(pairs, [report.pairs])
            if v_out:
                check_reliable(fit.diagnostics, fit.V_fixed, "be written as a matrix")
                outputs.write_table(v_out, [fit.V])
            if mtag:
                check_reliable(fit.diagnostics, fit.V_fixed, "be written for MTAG")
                np.savetxt(outputs.stage(mtag), fit.original_noise)
            # These writers are atomic themselves, and come last.
            if out and has_suffix(out, ".rds"):
                mc.write_rds(fit, out)
            elif out:
                fit.save(out)
        typer.echo(report.format_json() if as_json else report.format_text())


def _to_wide_frame(table: Any) -> Any:
    """Return a `Table` as one frame for `read_table`."""
    import pandas as pd

    frames = [table.Bhat]
    if table.Shat is not None:
        frames = [table.Bhat.add_suffix("_beta"), table.Shat.add_suffix("_se")]
    return pd.concat([table.variants, *frames], axis=1)
