"""`MarginalPriors`: the weights under which each entry is shrunk with the default components."""

from dataclasses import dataclass

import numpy as np

# A variant of a component changes the effect in one entry, and leaves the others as they are. If
# that effect is 0 in a fraction 1 - 1/c of the rows, it is c times as large in the rest. These are
# the factors c, for effects that are absent from 29%, 50% and 75% of the rows.
ENLARGEMENTS = (2**0.5, 2.0, 4.0)
# The variants in their stored order: the component itself, one for each enlargement, then these.
ORIGINAL = 0
ZEROED = len(ENLARGEMENTS) + 1  # the effect is 0
SHIFTED = ZEROED + 1  # the effect is 0, and what looked like it is noise that other entries share
VARIANT_COUNT = SHIFTED + 1


@dataclass(frozen=True, eq=False)
class MarginalPriors:
    """Weights that are estimated after V and pi, for R conditions and K components."""

    # (R + 2, K, VARIANT_COUNT): for each condition, then for combinations that do not cancel, and
    # last for those that nearly do. Those two are estimated from differences of two conditions.
    # None if V is not determined, or under a singular design, where no entry can change alone.
    variant_weights: np.ndarray | None
    # The prior of each condition by itself: a mixture of T normals, of which the first is 0.
    separate_sds: np.ndarray  # (T,): in median standard errors
    separate_weights: np.ndarray  # (R, T)
    separate_df: float | None = None  # if the values appear to be t statistics

    def get(self) -> MarginalPriors:
        """Act as the `get_marginal_priors` of a result whose priors have been estimated."""
        return self

    def is_valid(self) -> bool:
        """Return whether stored values, which are finite and not negative, are mixtures."""
        variants, separate = self.variant_weights, self.separate_weights
        if variants is not None and not np.allclose(variants.sum(axis=(1, 2)), 1):
            return False
        has_both_kinds = separate[:, :1].all() and separate[:, 1:].any(axis=1).all()
        return bool(has_both_kinds and self.separate_sds[0] == 0 and self.separate_sds[1:].all())

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
