"""The summary of a fit, which `repr(fit)` and `mixcor fit` both print."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..data.labels import get_condition_names
from ..likelihood.linalg import get_scales, to_correlation

if TYPE_CHECKING:
    from .fit import Fit

_LINE_WIDTH = 100  # Display only. In characters.
_HEADING_WIDTH = 12  # Display only. In characters.
_MAX_PRINTED_PATTERNS = 4  # Display only.


@dataclass(frozen=True)
class FitSummary:
    """The reported quantities of a fit, as built-in values and arrays."""

    title: str
    conditions: list[str]  # the R columns of the table, before any contrasts
    V: np.ndarray  # (R, R)
    V_bounds: np.ndarray | None  # (2, R, R): the identification bounds, if V is not determined
    V_fixed: bool
    design: str
    noise_model: str
    effect_scale: str  # empty without standard errors
    weights: dict[str, float]  # the positive weights by pattern, in descending order
    loglik: float
    objective: float
    convergence: str
    dropped_rows: dict[str, int]  # by reason
    missing_count: int
    placeholder_count: int
    warnings: dict[str, str]  # by diagnostic code


def summarize_fit(fit: Fit) -> FitSummary:
    """Collect the reported quantities of a fit, without importing pandas."""
    conditions = get_condition_names(fit.preprocessor.original.conditions, len(fit.original_noise))
    weights = sorted(fit.sum_weights_by_pattern().items(), key=lambda item: -item[1])
    dropped_rows = {"nothing observed": fit.n_empty, "no LD score": fit.n_unscored}
    return FitSummary(
        title=_format_title(fit),
        conditions=conditions,
        V=to_correlation(fit.original_noise),
        V_bounds=fit.V_bounds,
        V_fixed=fit.V_fixed,
        design=_describe_design(fit),
        noise_model=_describe_noise_model(fit, conditions),
        effect_scale=_describe_alpha(fit),
        weights={pattern: weight for pattern, weight in weights if weight > 0},
        loglik=float(fit.loglik),
        objective=float(fit.objective),
        convergence=_describe_convergence(fit),
        dropped_rows={reason: count for reason, count in dropped_rows.items() if count},
        missing_count=fit.n_missing,
        placeholder_count=fit.n_placeholders,
        warnings=dict(fit.doubts),
    )


def format_summary(summary: FitSummary, interval: str, extra_fields: Mapping[str, str]) -> str:
    """Return the summary as text, with `interval` after the estimate and `extra_fields` below."""
    weights = list(summary.weights.items())[:_MAX_PRINTED_PATTERNS]
    missing = []
    if summary.missing_count:
        missing.append(f"{summary.missing_count:,} entries in the fitted rows")
    if summary.placeholder_count:
        missing.append(f"{summary.placeholder_count:,} zeros are treated as placeholders")
    fields = {
        "rho" if len(summary.V) == 2 else "V": f"{_format_estimate(summary)} {interval}",
        **extra_fields,
        "design": summary.design,
        "scale": summary.noise_model,
        "alpha": summary.effect_scale,
        "weights": ", ".join(f"{pattern} {weight:.3f}" for pattern, weight in weights),
        "loglik": f"{summary.loglik:.2f}, objective {summary.objective:.2f}, {summary.convergence}",
        "dropped": format_counts(summary.dropped_rows),
        "missing": "; ".join(missing),
        "warnings": "\n".join(summary.warnings.values()),
    }
    return f"{summary.title}\n{format_fields(fields)}"


def format_fields(fields: Mapping[str, str]) -> str:
    """Return each non-empty text beside its heading, with every line of it wrapped."""
    lines = []
    for heading, text in fields.items():
        for paragraph in text.splitlines():
            wrapper = textwrap.TextWrapper(
                _LINE_WIDTH,
                initial_indent=heading.ljust(_HEADING_WIDTH),
                subsequent_indent=" " * _HEADING_WIDTH,
                break_long_words=False,
                break_on_hyphens=False,
            )
            lines += wrapper.wrap(paragraph)
            heading = ""
    return "\n".join(lines)


def format_counts(counts: Mapping[str, int]) -> str:
    """Return a list of row counts, each followed by its reason."""
    return ", ".join(f"{count:,} ({reason})" for reason, count in counts.items())


def _format_title(fit: Fit) -> str:
    design = fit.preprocessor.design
    columns = "conditions" if design is None or design.contrasts is None else "contrasts"
    return (
        f"Fit of {fit.n_rows:,} rows x {len(fit.noise)} {columns}, "
        f"{np.count_nonzero(fit.weights)} of {len(fit.weights):,} components in use"
    )


def _format_estimate(summary: FitSummary) -> str:
    rho = summary.V[np.triu_indices(len(summary.V), 1)]
    if summary.V_bounds is not None:
        lower, upper = summary.V_bounds
        if len(rho) == 1:
            return f"not determined: identification bounds {lower[0, 1]:.2f} to {upper[0, 1]:.2f}"
        return f"not determined: identification bounds up to {(upper - lower).max():.2f} apart"
    suffix = " (fixed)" if summary.V_fixed else ""
    if len(rho) == 1:
        return f"{rho[0]:.4f}{suffix}"
    return f"{len(rho):,} correlations from {rho.min():.3f} to {rho.max():.3f}{suffix}"


def _describe_convergence(fit: Fit) -> str:
    state = "converged" if fit.converged else "NOT converged"
    if len(fit.runs) > 1:
        return f"{state} ({len(fit.runs)} starts, {fit.status})"
    return f"{state} (1 start)"


def _describe_noise_model(fit: Fit, conditions: list[str]) -> str:
    """Name the selected noise scale model, and the value of `rescale` that selects the other."""
    scales = dict(zip(conditions, get_scales(fit.original_noise), strict=True))
    has_unit_scales = all(scale == 1 for scale in scales.values())
    if fit.preprocessor.ld_bins is not None and not fit.V_fixed:
        if has_unit_scales:
            return "LD score intercepts fixed at 1; `rescale=True` estimates them"
        intercepts = ", ".join(f"{name} {scale**2:.3f}" for name, scale in scales.items())
        return f"LD score intercepts {intercepts}; `rescale=False` fixes them at 1"
    if has_unit_scales and fit.preprocessor.design is not None:
        return "noise SD fixed at 1, as the standard errors imply"
    if has_unit_scales:
        return "noise SD fixed at 1 (excess variance is signal); `rescale=True` estimates it"

    clauses = []
    above = ", ".join(f"{name} {scale:.2f}" for name, scale in scales.items() if scale > 1)
    below = ", ".join(f"{name} {scale:.2f}" for name, scale in scales.items() if scale < 1)
    if above:
        clauses.append(f"overdispersed (noise SD {above}): excess variance is noise, not signal")
    if below:
        clauses.append(f"underdispersed (noise SD {below}), which shrinkage raises to 1")
    if fit.V_fixed and not fit.rescaled.any():
        clauses.append("the scales are those of the given V")
    else:
        clauses.append("`rescale=False` fixes the noise SD at 1")
    return "; ".join(clauses)


def _describe_alpha(fit: Fit) -> str:
    if not fit.preprocessor.has_standard_errors:
        return ""
    relations = {0.0: "are independent of", 1.0: "are proportional to"}
    relation = relations.get(fit.alpha, "grow as this power of")
    return f"{fit.alpha:g}: the sizes of the effects {relation} their standard errors"


def _describe_design(fit: Fit) -> str:
    """Describe any contrasts, and any linear dependence among the columns."""
    design = fit.preprocessor.design
    if design is None:
        return ""
    column_count, rank = design.span.shape
    R = len(design.V)
    clauses = []
    if design.contrasts is not None:
        is_identity = (to_correlation(design.V) == np.eye(R)).all()
        value = "the identity (separate samples) unless given" if is_identity else "as given"
        contrasts = f"{column_count} contrasts" if column_count > 1 else "a contrast"
        clauses.append(f"{contrasts} of {R} conditions; V describes the conditions, and is {value}")
    if rank < column_count:
        clauses.append(f"the {column_count} columns are linearly dependent, with {rank} dimensions")
    return "; ".join(clauses)
