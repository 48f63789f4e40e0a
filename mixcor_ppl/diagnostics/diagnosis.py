"""`diagnose_fit`: the list of checks, and the bounds on V if they leave it undetermined."""

from typing import NamedTuple

import numpy as np

from ..data.standardized import StandardizedData
from ..exceptions import Diagnostic, is_undetermined
from ..likelihood.linalg import to_correlation
from . import column_checks, fit_checks, standard_error_checks
from .fit_checks import FitState


class Diagnosis(NamedTuple):
    """The failed checks, and the identification bounds (2, R, R) if V is not determined."""

    diagnostics: tuple[Diagnostic, ...]
    V_bounds: np.ndarray | None


def diagnose_fit(data: StandardizedData, sample: StandardizedData, state: FitState) -> Diagnosis:
    """Run the checks that apply to a fit of `data`, most of them on its subsample `sample`."""
    columns = column_checks.ColumnSummary(sample)
    column_selection = column_checks.check_column_selection(columns)
    results = [
        column_checks.check_scales(columns),
        column_selection or fit_checks.check_row_selection(sample, state),
        None if column_selection else column_checks.check_truncation(columns),
        column_checks.check_means(columns),
        column_checks.check_heavy_tails(columns),
        standard_error_checks.check_tied_standard_errors(sample),
    ]

    bounds = None
    if not state.V_fixed:
        results.append(column_checks.check_row_count(data))
        if is_undetermined(filter(None, results)):
            # The input is not a random sample of z-scores, so it excludes no correlation.
            bounds = np.array([-np.ones_like(state.noise), np.ones_like(state.noise)])
        elif failure := fit_checks.check_dense_signal(sample, state):
            diagnostic, bounds = failure
            results.append(diagnostic)
        else:
            if failure := standard_error_checks.check_varying_correlation(sample):
                diagnostic, bounds = failure
                results.append(diagnostic)
            results.append(fit_checks.check_underdispersion(sample, state))
            results.append(fit_checks.check_singularity(sample, state))

    if bounds is None:
        results.append(fit_checks.check_polygenicity(data, state))
        results.append(fit_checks.check_component_misfit(sample, state))
    else:
        V = to_correlation(state.noise)  # the bounds must contain it
        bounds = np.array([bounds[0].clip(max=V), bounds[1].clip(min=V)])
        bounds[:, np.eye(len(V), dtype=bool)] = 1
    return Diagnosis(tuple(filter(None, results)), bounds)
