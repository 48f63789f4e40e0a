"""Components with a tiny weight, so that no row is impossible under the default components.

A maximum likelihood fit gives no weight to a shape or a size that its rows lack. Other rows may
have it, and their effects would be reported as 0.
"""

from dataclasses import replace

import numpy as np

from ..covariances.canonical import build_singletons
from ..covariances.design import project_onto_design
from ..covariances.patterns import build_rank_one
from ..results.parameters import MixtureParameters

# In standard errors. Shrinking a large effect moves the estimates of entries whose noise is
# correlated with it. These are wide enough to keep that below a standard error.
OUTLIER_SD = 30.0
EXTREME_OUTLIER_SD = 1000.0


def compute_outlier_weight(sd: float, row_count: float) -> float:
    """Return the weight at which effects of this SD add 1 / `row_count` to the prior variance."""
    return 1 / (row_count * sd**2)


def add_outlier_components(parameters: MixtureParameters) -> MixtureParameters:
    """Append independent effects of both outlier sizes, and an extreme effect in each condition."""
    preprocessor, R = parameters.preprocessor, parameters.noise.shape[-1]
    singletons = build_singletons(R, preprocessor.conditions)
    names = ["identity", "identity", *singletons]
    patterns = np.array([np.eye(R), np.eye(R), *singletons.values()])
    sds = np.array([OUTLIER_SD] + [EXTREME_OUTLIER_SD] * (R + 1))
    U = patterns * sds[:, None, None] ** 2 / build_rank_one(preprocessor.z_per_effect)
    weights = [compute_outlier_weight(sd, parameters.row_count) for sd in sds]
    return replace(
        parameters,
        pi=np.hstack([parameters.pi, np.tile(weights, (len(parameters.pi), 1))]),
        U=np.concatenate([parameters.U[0], project_onto_design(U, preprocessor)])[None],
        component_names=(*parameters.component_names, *(f"{name}.0" for name in names)),
    )
