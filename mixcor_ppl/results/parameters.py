"""`MixtureParameters`: all that a fit or a posterior says about the model of a row."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from ..data.preprocessor import Preprocessor
from ..exceptions import Diagnostic
from ..likelihood.linalg import Array
from .marginal_priors import MarginalPriors


class ComponentOrigin(Enum):
    """Where the components came from, which decides how effects are shrunk under them."""

    DEFAULT = auto()  # `Ulist` was left out
    USER = auto()  # `Ulist` was given
    UNRECORDED = auto()  # one of these two, in a stored posterior that does not say which
    CUSTOM_MODEL = auto()  # a `MixtureNoise`, whose parameters are used exactly as they are


@dataclass(frozen=True)
class PerRowDraws:
    """The draws of a parameter that differs between rows, which may be too many to hold at once."""

    shape: tuple[int, ...]  # (1 or D, n, ...)
    read: Callable[[int, slice], np.ndarray]  # takes a draw and rows; the result has rows first


@dataclass(frozen=True, eq=False)
class MixtureParameters:
    """D draws of the noise covariance, the weights and the components. A fit has one draw.

    In a custom model, each of `noise`, `pi` and `U` may instead be `PerRowDraws`, or have a draw
    axis of length 1.
    """

    preprocessor: Preprocessor
    noise: Array  # (D, R, R)
    pi: Array  # (D, K)
    U: Array  # (1, K, R, R); or (D, K, R, R) in a custom model
    origin: ComponentOrigin
    component_names: tuple[str, ...] = ()
    row_count: float = np.inf  # the rows that `pi` was estimated from; infinite if unknown
    V_fixed: bool = False
    diagnostics: tuple[Diagnostic, ...] = ()
    get_marginal_priors: Callable[[], MarginalPriors] | None = None  # as on `Fit`
    reader_options: tuple[tuple[str, tuple[str, ...]], ...] = ()  # as on `Fit`
    # Whether `noise` already contains the standard errors; None if that was not recorded.
    standard_errors_in_V: bool | None = False
    # The nonempty rows that a custom model observed, if new rows must be compared with them.
    observed: np.ndarray | None = None

    @property
    def draw_count(self) -> int:
        return max(draws.shape[0] for draws in self.arrays)

    @property
    def arrays(self) -> tuple[Array, Array, Array]:
        return self.noise, self.pi, self.U

    @property
    def is_custom_model(self) -> bool:
        return self.origin is ComponentOrigin.CUSTOM_MODEL

    @property
    def is_per_row(self) -> bool:
        return any(isinstance(draws, PerRowDraws) for draws in self.arrays)

    def get_draw(self, draw: int, rows: slice) -> tuple[np.ndarray, ...]:
        """Return one draw's noise, pi and U. One that differs between rows has `rows` first."""

        def get_values(draws: Array) -> np.ndarray:
            index = draw if draws.shape[0] > 1 else 0
            return draws.read(index, rows) if isinstance(draws, PerRowDraws) else draws[index]

        return tuple(map(get_values, self.arrays))
