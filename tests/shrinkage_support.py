"""Fits and posteriors with chosen parameters, for tests of shrinkage that need no estimation."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import xarray as xr
from oracle import draw_correlation, fit_quietly, make_components

REFERENCE = Path(__file__).parent / "reference"
PI = np.array([0.5, 0.1, 0.1, 0.05, 0.15, 0.1])  # for `make_components`


def replace_parameters(fit, pi=None, noise=None, Ulist=None):
    """Return `fit` with any of these parameters in place of the estimated ones."""
    fields = {"weights": pi, "noise": noise}
    if Ulist is not None:
        fields["matrices"] = [np.asarray(U) for U in Ulist.values()]
        fit = replace(fit, components=tuple(Ulist))
    return replace(fit, **{name: np.array(x, float) for name, x in fields.items() if x is not None})


def build_fit(Z, pi=PI, **options):
    """Return a fit to `Z` with `make_components`, the weights `pi` and `draw_correlation` as V."""
    R = Z.shape[1]
    options = {"V": draw_correlation(R), **options}
    return replace_parameters(fit_quietly(Z, make_components(R), **options), pi)


def build_posterior(fit, **attributes):
    """Return a posterior whose single draw is `fit`, which has two unlabelled conditions."""
    preprocessor = fit.preprocessor
    coords = {"component": list(fit.Ulist), "condition": ["1", "2"], "other_condition": ["1", "2"]}
    posterior = xr.Dataset(
        {
            "rho": (("chain", "draw"), [[fit.rho]]),
            "pi": (("chain", "draw", "component"), [[fit.pi]]),
        },
        {"component": coords["component"]},
        {
            "format_version": 1,
            "alpha": fit.alpha,
            "labelled": 0,
            "has_errors": int(preprocessor.has_standard_errors),
            "has_df": int(preprocessor.has_df),
            **attributes,
        },
    )
    constants = {
        "Ulist": (tuple(coords), np.asarray(fit.Ulist)),
        "typical_error": ("condition", preprocessor.median_standard_errors),
        "placeholder_error": ("condition", preprocessor.placeholder_thresholds),
    }
    if preprocessor.df is not None:
        constants["df"] = ("condition", preprocessor.df)
    if (correlation := preprocessor.denominator_correlation) is not None:
        constants["denominator_correlation"] = (("condition", "other_condition"), correlation)
    groups = {
        "posterior": posterior,
        "constant_data": xr.Dataset(constants, coords),
        "observed_data": xr.Dataset({"Z": (("row", "condition"), np.zeros((fit.n_rows, 2)))}),
    }
    return xr.DataTree.from_dict(groups)


def get_stored_fields(fit):
    """Return the fields of a fit. Of the diagnostics, a file stores only codes and messages."""
    priors = fit.get_marginal_priors and vars(fit.get_marginal_priors())
    return vars(fit) | {"diagnostics": dict(fit.doubts), "get_marginal_priors": priors}


def load_posterior(name):
    """Read one of the stored posteriors."""
    return xr.load_datatree(REFERENCE / f"{name}.nc", engine="h5netcdf")
