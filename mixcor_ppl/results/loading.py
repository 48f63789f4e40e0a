"""The single path from a fit or a posterior to its `MixtureParameters`."""

from typing import Any

from .fit import Fit
from .parameters import ComponentOrigin, MixtureParameters


def load_parameters(result: Any, max_draws: int) -> MixtureParameters:
    """Return the parameters of a `Fit`, or of a result of `sample` or `sample_model`.

    Of a posterior, at most `max_draws` evenly spaced draws are returned.
    """
    if not isinstance(result, Fit):
        from .posterior_reader import read_parameters  # xarray is slow to import

        return read_parameters(result, max_draws)
    return MixtureParameters(
        preprocessor=result.preprocessor,
        noise=result.noise[None],
        pi=result.weights[None],
        U=result.matrices[None],
        origin=ComponentOrigin.DEFAULT if result.default_components else ComponentOrigin.USER,
        component_names=result.components,
        row_count=result.n_rows,
        V_fixed=result.V_fixed,
        diagnostics=result.diagnostics,
        get_marginal_priors=result.get_marginal_priors,
        reader_options=result.reader_options,
    )
