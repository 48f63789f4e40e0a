"""`mixcor shrink`."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import mixcor_ppl as mc

from ..exceptions import InputError
from .messages import print_warning, show_progress_bar
from .options import (
    Files,
    OptionalPath,
    ReaderOptions,
    Values,
    file_option,
    flag,
    option,
    probability_option,
    split_list,
)
from .outputs import (
    FIGURE_SUFFIXES,
    TABLE_SUFFIXES,
    OutputTransaction,
    has_suffix,
    validate_outputs,
)

if TYPE_CHECKING:
    from .batch_shrinker import BatchShrinker

BATCH_ROWS = 20_000  # Performance only.
_MAX_PLOT_ROWS = 4  # Display only. More forest plots do not fit side by side.


def run_shrink(
    fit: Annotated[
        Path, typer.Argument(metavar="FIT", help="The .json file of fit, or .nc file of sample.")
    ],
    files: Files,
    *,
    out: Annotated[Path, file_option("The table to write: .csv, .tsv, .csv.gz, .parquet, .xlsx.")],
    threshold: Annotated[
        float | None, probability_option("An lfsr below P is significant; 0.05 by default.")
    ] = None,
    fsr: Annotated[
        float | None, probability_option("An s-value up to P is significant, instead.")
    ] = None,
    significant: Annotated[bool, flag("--significant", "Write only significant rows.")] = False,
    combination: Annotated[
        Values,
        option(
            "SPEC",
            "Give the posterior of this in place of the effects: a formula such as 'gap = a - b' "
            "(repeat for more), or the rows of a .csv file.",
        ),
    ] = None,
    separate: Annotated[bool, flag("--separate", "Shrink each condition by itself.")] = False,
    pattern_weights: Annotated[
        bool, flag("--pattern-weights", "Add each row's posterior probability of each pattern.")
    ] = False,
    sharing: Annotated[OptionalPath, file_option("Write the pairwise sharing of effects.")] = None,
    factor: Annotated[
        float,
        option("F", "Shared effects are within this ratio; 0 compares signs.", min=0, max=0.999),
    ] = 0.5,
    counts: Annotated[OptionalPath, file_option("Write the significant counts by sign.")] = None,
    plot: Annotated[OptionalPath, file_option("Plot sharing, counts and the top rows.")] = None,
    plot_rows: Annotated[
        Values, option("LIST", "The ids of up to four rows to plot, in place of the top rows.")
    ] = None,
    draws: Annotated[int, option("N", "Draws of a .nc file to average over.", min=1)] = 100,
    reader: ReaderOptions,
) -> None:
    """Write the posterior mean, sd, lfsr, lfdr and s-value of each effect.

    The files may have any rows with the fit's conditions, and any length; other columns are
    ignored. The fit stores its --df, --contrast and column options.
    A LIST is comma-separated, or given by repeating the option.
    """
    from ..files.excel import check_row_capacity
    from ..results.loading import load_parameters
    from ..shrinkage.model import ShrinkageModel
    from .batch_shrinker import BatchShrinker
    from .matrices import read_combinations
    from .stored_options import restore_reader_options
    from .svalues import insert_svalues
    from .tables import list_table_paths, open_input

    if threshold is not None and fsr is not None:
        raise InputError("Give --threshold or --fsr, not both.")
    plot_ids = split_list(plot_rows)
    if plot_ids and plot is None:
        raise InputError("--plot-rows needs --plot.")
    if len(plot_ids) > _MAX_PLOT_ROWS:
        raise InputError(f"--plot-rows takes at most {_MAX_PLOT_ROWS} ids; got {len(plot_ids)}.")
    validate_outputs(
        [fit, *list_table_paths(files, reader), *(combination or ())],
        out=(out, TABLE_SUFFIXES),
        sharing=(sharing, TABLE_SUFFIXES),
        counts=(counts, TABLE_SUFFIXES),
        plot=(plot, FIGURE_SUFFIXES),
    )
    parameters = load_parameters(_read_result(fit), draws)
    reader = restore_reader_options(parameters, files, reader)
    shrinker = BatchShrinker(
        ShrinkageModel(parameters, separate),
        read_combinations(combination),
        statistic="lfsr" if fsr is None else "svalue",
        threshold=fsr or threshold or 0.05,
        factor=factor if sharing or plot else None,
        for_plot=plot is not None,
        plot_ids=plot_ids,
        pattern_weights=pattern_weights,
    )
    with (
        open_input(files, reader) as stored,
        show_progress_bar("shrink") as progress,
        OutputTransaction() as outputs,
    ):
        # With --significant, the number of output rows is not known in advance.
        if has_suffix(out, ".xlsx") and not significant:
            check_row_capacity(out, stored.rows)
        shrunken = shrinker.shrink_batches(stored.blocks(BATCH_ROWS, progress), reader)
        with closing(insert_svalues(shrunken)) as frames:
            outputs.write_table(out, (shrinker.select_rows(f, significant) for f in frames))
        if sharing:
            outputs.write_table(sharing, [shrinker.sharing])
        if counts:
            outputs.write_table(counts, [shrinker.counts])
        if plot:
            outputs.write_figure(plot, shrinker.draw_figure)

    written_count = shrinker.significant_count if significant else shrinker.row_count
    typer.echo(_format_totals(shrinker, stored.dropped, f"{written_count:,} rows to {out}"))
    messages = [diagnostic.message for diagnostic in parameters.diagnostics]
    if notice := shrinker.model.fallback_notice:  # which quotes the warning that caused it
        messages = [notice.message, *(text for text in messages if text not in notice.message)]
    for message in messages:
        print_warning(message)
    unobserved = [repr(name) for name, count in shrinker.observed_counts.items() if not count]
    if unobserved:
        print_warning(f"There is no value for {', '.join(unobserved)}: those effects are imputed.")


def _read_result(path: Path) -> Any:
    """Read a saved fit or posterior."""
    from ..files.access import resolve_input_file, translate_read_errors

    file = resolve_input_file(path)
    if has_suffix(file, ".json"):
        return mc.load(file)
    if not has_suffix(file, ".nc"):
        raise InputError(
            f"{path} is not a saved fit. Give first the .json file of 'mixcor fit --out' or the "
            ".nc file of 'mixcor sample --out', and then the data."
        )
    import xarray as xr

    with translate_read_errors(file, "netCDF"):
        return xr.load_datatree(file, engine="h5netcdf")


def _format_totals(shrinker: BatchShrinker, dropped_rows: dict[str, int], written: str) -> str:
    from ..results.summary import format_counts, format_fields

    counts = shrinker.counts["significant"]
    unscored_count = shrinker.unscored_count
    statistic = "lfsr below" if shrinker.statistic == "lfsr" else "s-value of at most"
    fields = {
        "significant": f"{shrinker.significant_count:,} of {shrinker.row_count:,} rows have an "
        f"{statistic} {shrinker.threshold:g} in some condition",
        "by column": ", ".join(f"{name} {count:,}" for name, count in counts.items()),
        "no LD score": f"{unscored_count:,} rows were given the mean" if unscored_count else "",
        "dropped": format_counts(dropped_rows),
        "written": written,
    }
    return format_fields(fields)
