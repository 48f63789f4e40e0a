"""Errors, warnings and the `Diagnostic` records behind the warnings.

A message refers to a Python parameter in backticks, as in "Pass `Shat`" or "Set `rescale=True`".
The command replaces these references with its own options.
"""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto


class InputError(ValueError):
    """An argument or a file that cannot be used. The message names the cause and the remedy."""


class Severity(Enum):
    """What a diagnostic implies for the use of a fit."""

    CAUTION = auto()  # the fit can be used
    UNUSABLE_ROWS = auto()  # they are no random sample of z-scores, and determine neither V nor pi
    NOT_DETERMINED = auto()  # the data do not determine V, but each condition can be shrunk alone
    INVALID_CALLS = auto()  # null rows would be called significant, whatever V is


class MixcorWarning(UserWarning):
    """A reason to doubt a result. `code` is its key in `Fit.doubts`."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


class DataWarning(MixcorWarning):
    """The data depart from the model's assumptions."""


class IdentificationWarning(MixcorWarning):
    """The data do not determine V."""


class ConvergenceWarning(MixcorWarning):
    """The optimizer, the sampler or an importance-sampling estimate is unreliable."""


# The severity and the warning category of each diagnostic code. docs/warnings.md explains them.
DIAGNOSTIC_CODES: dict[str, tuple[Severity, type[MixcorWarning]]] = {
    "not_z_scores": (Severity.UNUSABLE_ROWS, IdentificationWarning),
    "selected": (Severity.UNUSABLE_ROWS, IdentificationWarning),
    "truncated": (Severity.UNUSABLE_ROWS, IdentificationWarning),
    "heavy_tails": (Severity.NOT_DETERMINED, IdentificationWarning),
    "dense": (Severity.NOT_DETERMINED, IdentificationWarning),
    "varying": (Severity.NOT_DETERMINED, IdentificationWarning),
    "separate": (Severity.CAUTION, IdentificationWarning),
    "tied_errors": (Severity.INVALID_CALLS, DataWarning),
    "misfit": (Severity.CAUTION, DataWarning),
    "polygenic": (Severity.CAUTION, DataWarning),
    "few_rows": (Severity.CAUTION, DataWarning),
    "off_centre": (Severity.CAUTION, DataWarning),
    "under_dispersed": (Severity.CAUTION, DataWarning),
    "singular": (Severity.CAUTION, DataWarning),
    "disagrees": (Severity.CAUTION, DataWarning),
    "not_converged": (Severity.CAUTION, ConvergenceWarning),
    "divergences": (Severity.CAUTION, ConvergenceWarning),
    "rhat": (Severity.CAUTION, ConvergenceWarning),
    "ess": (Severity.CAUTION, ConvergenceWarning),
    "pareto_k": (Severity.CAUTION, ConvergenceWarning),
}
_UNKNOWN_CODE = Severity.CAUTION, MixcorWarning  # a saved result may hold any code


@dataclass(frozen=True)
class Diagnostic:
    """A failed check of the data, the fit or the sampler."""

    code: str
    message: str
    statistic: float | None = None  # the value that failed the check, if it is known
    threshold: float | None = None  # the limit that `statistic` crossed

    @property
    def severity(self) -> Severity:
        return DIAGNOSTIC_CODES.get(self.code, _UNKNOWN_CODE)[0]


def to_messages(diagnostics: Iterable[Diagnostic]) -> dict[str, str]:
    """Return each diagnostic's message by its code, which is the form that files store."""
    return {diagnostic.code: diagnostic.message for diagnostic in diagnostics}


def from_messages(messages: Mapping[str, str]) -> tuple[Diagnostic, ...]:
    """Return the diagnostics of stored messages, without their statistics."""
    return tuple(Diagnostic(code, str(message)) for code, message in messages.items())


def emit_warnings(diagnostics: Iterable[Diagnostic]) -> None:
    """Issue a warning for each diagnostic, attributed to the caller of the public function."""
    for diagnostic in diagnostics:
        _, category = DIAGNOSTIC_CODES.get(diagnostic.code, _UNKNOWN_CODE)
        warnings.warn(category(diagnostic.message, diagnostic.code), stacklevel=3)


def is_undetermined(diagnostics: Iterable[Diagnostic]) -> bool:
    """Return whether any of the diagnostics says that the data do not determine V."""
    return find_undetermined(diagnostics, V_fixed=False) is not None


def find_undetermined(diagnostics: Iterable[Diagnostic], V_fixed: bool) -> Diagnostic | None:
    """Return the most severe diagnostic that leaves V undetermined, unless V was given."""
    severities = Severity.UNUSABLE_ROWS, Severity.NOT_DETERMINED
    failures = [x for x in diagnostics if x.severity in severities and not V_fixed]
    return min(failures, key=lambda failure: failure.severity.value, default=None)


def check_reliable(diagnostics: Sequence[Diagnostic], V_fixed: bool, purpose: str) -> None:
    """Raise InputError if a diagnostic rules out `purpose`, such as "shrink effects"."""
    if failure := find_undetermined(diagnostics, V_fixed):
        raise InputError(f"V is not determined, so this fit cannot {purpose}. {failure.message}")
    for diagnostic in diagnostics:
        if diagnostic.severity is Severity.INVALID_CALLS:
            raise InputError(f"This fit cannot {purpose}. {diagnostic.message}")
