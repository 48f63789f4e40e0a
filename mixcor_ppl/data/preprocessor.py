"""`Preprocessor`: the fitted parameters of the transform from a table to z-scores."""

from typing import NamedTuple

import numpy as np

from ..exceptions import InputError
from ..likelihood.linalg import get_scales
from .contrasts import Combinations
from .design import SINGULAR_EIGENVALUE, Design, find_orthonormal_basis
from .labels import Labels
from .ld_scores import LDBins


class Preprocessor(NamedTuple):
    """What a fit learned about its table, so that `Inputs.transform` treats any rows alike.

    With a `design`, `conditions` and `median_standard_errors` are those of its contrasts, and
    `original` has those of the table.
    """

    conditions: Labels
    alpha: float  # the components describe effect / standard_error**alpha
    has_standard_errors: bool
    has_df: bool
    median_standard_errors: np.ndarray  # (R,): also used for the entries that have none
    placeholder_thresholds: np.ndarray  # (R,): from this standard error, an effect of 0 is missing
    ld_bins: LDBins | None = None  # if the components scale with the LD score
    df: np.ndarray | None = None  # by original condition, if all rows had the same
    design: Design | None = None
    # (R, R): how far the columns' t statistics share their denominators; None counts as fully.
    denominator_correlation: np.ndarray | None = None

    @property
    def original(self) -> Preprocessor:
        """The preprocessor of the table's columns, before any contrasts are taken."""
        if self.design is None:
            return self
        return Preprocessor(
            self.design.conditions,
            alpha=0.0,
            has_standard_errors=self.has_standard_errors,
            has_df=False,
            median_standard_errors=self.design.median_standard_errors,
            placeholder_thresholds=self.design.placeholder_thresholds,
        )

    @property
    def z_per_effect(self) -> np.ndarray:
        """z units per unit of the components' effects, at the median standard errors: (R,)."""
        return self.median_standard_errors ** (self.alpha - 1)

    def with_design(
        self, contrasts: Combinations | None, V: np.ndarray, effect_basis: np.ndarray
    ) -> Preprocessor:
        """Return the preprocessor of `contrasts` of these conditions, under the noise V (R, R).

        `effect_basis` (R, r) spans the possible effects, in units of the median standard errors.
        """
        medians = self.median_standard_errors
        L = np.eye(len(V)) if contrasts is None else contrasts.matrix
        design = Design(
            contrasts=None if contrasts is None else L,
            V=V,
            span=find_orthonormal_basis(L @ (medians[:, None] * effect_basis)),
            conditions=self.conditions,
            median_standard_errors=medians,
            placeholder_thresholds=self.placeholder_thresholds,
        )
        max_variances = (np.abs(L) @ medians) ** 2
        degenerate_mask = design.covariance.diagonal() < SINGULAR_EIGENVALUE * max_variances
        if degenerate_mask.any():
            raise InputError(
                f"Contrast {degenerate_mask.argmax()} has no noise under `V`, so it is always 0. "
                "Drop it."
            )
        return self._replace(
            conditions=self.conditions if contrasts is None else contrasts.labels,
            median_standard_errors=get_scales(design.covariance),
            placeholder_thresholds=get_scales(design.covariance),  # saved, but not used
            design=design,
        )
