"""`mixcor sample`."""

import logging
from contextlib import ExitStack
from typing import Annotated, Any, Literal

import typer

import mixcor_ppl as mc

from ..exceptions import is_undetermined
from .messages import defer_warnings, translate_references
from .options import (
    Files,
    Level,
    ModelOptions,
    OptionalPath,
    ReaderOptions,
    StrongOptions,
    file_option,
    option,
)
from .outputs import OutputTransaction, validate_outputs


def run_sample(
    files: Files,
    *,
    out: Annotated[OptionalPath, file_option("Save as .nc, for ArviZ and shrink.")] = None,
    level: Level = 0.95,
    reader: ReaderOptions,
    model: ModelOptions,
    prior: Annotated[
        Literal["screened", "nullbiased", "uniform"], typer.Option(help="Prior on the weights.")
    ] = "screened",
    draws: Annotated[int, option("N", "Draws in each chain, after warm-up.", min=4)] = 1000,
    tune: Annotated[int, option("N", "Warm-up draws in each chain.", min=0)] = 400,
    chains: Annotated[int, option("N", "Number of chains.", min=1)] = 4,
    target_accept: Annotated[float, option("P", "Acceptance rate to tune the step for.")] = 0.9,
) -> None:
    """Draw from the posterior of the noise correlation, by NUTS.

    The rows should be all the tests or a random subset, not the top hits.
    A LIST is comma-separated, or given by repeating the option.
    """
    from ..results.loading import load_parameters
    from ..results.summary import format_counts, format_fields
    from .study import list_input_paths, read_study

    validate_outputs(list_input_paths(files, reader, model), out=(out, (".nc",)))
    study = read_study(files, reader, model, StrongOptions())
    from ..mcmc.datatree import serialize_netcdf  # imports JAX, so input errors are raised first

    logger = logging.getLogger("mixcor_ppl")
    with defer_warnings(), ExitStack() as stack:
        stack.callback(setattr, logger, "disabled", logger.disabled)
        logger.disabled = True  # the report has its message, in the field "confint"
        settings = {"draws": draws, "tune": tune, "chains": chains, "seed": model.seed}
        idata = study.estimate(
            mc.sample, groups=study.groups, prior=prior, target_accept=target_accept, **settings
        )
        if out:
            with OutputTransaction() as outputs:
                outputs.stage(out).write_bytes(serialize_netcdf(idata))

        parameters = load_parameters(idata, 1)
        row_count = idata.observed_data.sizes["row"]
        dropped_rows = dict(study.dropped_rows)
        if row_count < len(study.data):
            reason = "nothing observed, or no LD score" if reader.ld_scores else "nothing observed"
            dropped_rows[reason] = len(study.data) - row_count
        fields = {
            "confint": translate_references(idata.posterior.attrs.get("leaves_out", "")),
            "rows used": f"{row_count:,}, in {len(study.conditions)} conditions",
            "dropped": format_counts(dropped_rows),
            "draws": f"{chains} x {draws:,}, after {tune:,} of warm-up",
            "warnings": "\n".join(diagnostic.code for diagnostic in parameters.diagnostics),
        }
        if not parameters.V_fixed and is_undetermined(parameters.diagnostics):
            fields = {"caution": "V is not determined, which these intervals ignore", **fields}
        names = ["pi_by_pattern"] if parameters.V_fixed else ["rho", "scale"]
        typer.echo(f"{_format_posterior(idata, names, level)}\n\n{format_fields(fields)}")


def _format_posterior(idata: Any, names: list[str], level: float) -> str:
    """Return ArviZ's summary of those of the named variables that the posterior has."""
    import arviz as az

    names = [name for name in names if name in idata.posterior]
    table = az.summary(idata, var_names=names, round_to="none", ci_prob=level, ci_kind="hdi")
    integer_formats = {name: "{:.0f}".format for name in table if str(name).startswith("ess")}
    return table.to_string(float_format="{:.4f}".format, formatters=integer_formats)
