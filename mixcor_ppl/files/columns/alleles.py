"""Detection and reading of a result file's effect allele and other allele."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from ...exceptions import InputError
from .. import column_names as known
from ..column_names import format_list, is_known_as, normalize_column_name
from ..harmonization.codes import Codebook
from ..readers.fields import FieldBatch
from ..readers.source import TableSource, matches_majority
from .conventions import is_harmonized, is_saige, select_usable_columns

_ALLELE = r"(?i)([ACGT]+(,[ACGT]+)*|[ID])$"
_SEPARATOR = r"[/:_>|]"
_ALLELE_PAIR = rf"(?i)[ACGT]+{_SEPARATOR}[ACGT]+$"
# Column names that describe an allele, and do not say that it is the effect allele.
_DESCRIPTIVE_NAME = re.compile(r"minor|major|anc|derived|risk|^aa$|^ax$")
_GENOME_NAME = re.compile(r"ref|alt")  # such as PLINK 2's ALT1, or REF on another build
_MAX_CONSTANT_ALLELES = 9  # a longer column with one value, such as a strand or a type, is a flag
_MAX_EQUAL_FRACTION = 0.01  # of the rows in which the two alleles of a variant may be equal


@dataclass(frozen=True)
class AlleleColumns:
    """The columns of a result file that hold alleles."""

    effect: str | None = None
    other: str | None = None
    # Two columns, such as PLINK 2's REF and ALT. The one that differs from `effect` is the other.
    other_candidates: tuple[str, ...] = ()
    combined: str | None = None  # a column with values such as A/G
    is_effect_known: bool = True  # false if no name says which allele the effects refer to

    @property
    def names(self) -> list[str]:
        return [n for n in (self.effect, self.other, *self.other_candidates, self.combined) if n]

    @property
    def description(self) -> str:
        if not self.is_effect_known:
            return f"alleles from {format_list(self.names)}, whichever is counted"
        if self.effect is None:
            return f"other allele from {self.other}"
        return f"effect allele from {self.effect}"

    def read(self, batch: FieldBatch, codebook: Codebook) -> np.ndarray:
        """Return the codes (2, n) of the effect allele and the other allele."""
        if self.combined is not None:
            pattern = f"(?P<a>.*){_SEPARATOR}(?P<b>.*)"
            pairs = pc.extract_regex(batch.get_text(self.combined), pattern)
            return np.stack([codebook.encode_alleles(text) for text in pairs.flatten()])

        def encode(name: str | None) -> np.ndarray:
            if name is None:
                return np.zeros(len(batch), np.int32)
            return codebook.encode_alleles(batch.get_untrimmed_text(name))

        effect, other = encode(self.effect), encode(self.other)
        if self.other_candidates:
            first, second = map(encode, self.other_candidates)
            other = np.where(effect == first, second, first)
        return np.stack([effect, other])


def detect_allele_columns(
    source: TableSource, given: Mapping[str, str], exclude: Sequence[str], ids_have_alleles: bool
) -> AlleleColumns:
    """Find the alleles by name, or else by content. `given` has the user's columns by role."""
    available = {
        key: name
        for key, name in select_usable_columns(source, given).items()
        if name not in (*exclude, *given.values()) and not source.has_fractions(name)
    }

    def pop_column(keys: Sequence[str]) -> str | None:
        return next((available.pop(key) for key in keys if key in available), None)

    effect, other = given.get("effect_allele"), given.get("other_allele")
    if is_saige(source.names):
        effect, other = effect or pop_column(["allele2"]), other or pop_column(["allele1"])
    effect = effect or pop_column(known.EFFECT_ALLELE)
    other = other or pop_column(known.OTHER_ALLELE)
    ref, alt = pop_column(known.REF), pop_column(known.ALT)
    # The remaining columns of bases, and those of them that could be the effect allele.
    remaining = [name for name in available.values() if _matches(source, name, _ALLELE)]
    unexplained = [n for n in remaining if not _DESCRIPTIVE_NAME.search(normalize_column_name(n))]

    if effect and other:
        is_numbered = "other_allele" not in given and is_known_as(other, known.SECOND_ALLELE)
        if is_numbered and (first := pop_column(known.FIRST_ALLELE)):
            return AlleleColumns(effect, other_candidates=(first, other))
        columns = AlleleColumns(effect, other)
    elif effect and ref and alt:
        columns = AlleleColumns(effect, other_candidates=(ref, alt))
    elif effect:
        return AlleleColumns(effect, _find_second_allele(source, effect, [ref, alt, *remaining]))
    elif other:
        effect = _find_second_allele(source, other, [alt, ref, *remaining])
        # A2 is the other allele in a file with A1, but not necessarily in a file with REF.
        is_numbered = "other_allele" not in given and normalize_column_name(other).endswith("2")
        return AlleleColumns(effect, other, is_effect_known=effect is None or not is_numbered)
    elif ref and alt:
        columns = AlleleColumns(alt, ref)
    else:
        candidates = unexplained if ids_have_alleles else remaining
        return _detect_by_content(source, ref, alt, candidates, list(available.values()))
    if "effect_allele" not in given:
        _check_conventional_name(source, columns.names, unexplained)
    return columns


def _detect_by_content(
    source: TableSource, ref: str | None, alt: str | None, candidates: list[str], unused: list[str]
) -> AlleleColumns:
    """Use the columns of bases `candidates`, or else an `unused` column that holds both alleles."""
    names = [name for name in (alt, ref, *candidates) if name]
    if len(names) > 2:
        raise build_effect_allele_error(source, names)
    if names == [ref]:
        return AlleleColumns(other=ref)
    if names:
        other = names[1] if len(names) > 1 else None
        return AlleleColumns(names[0], other, is_effect_known=names[0] == alt)
    combined = next((name for name in unused if _matches(source, name, _ALLELE_PAIR)), None)
    return AlleleColumns(combined=combined, is_effect_known=combined is None)


def _check_conventional_name(source: TableSource, names: list[str], others: list[str]) -> None:
    """Raise InputError if the effect allele `names[0]` is A1 or ALT, and may be one of `others`."""
    alternatives = [
        name
        for name in others
        if not _GENOME_NAME.search(normalize_column_name(name))
        and source.fields[name] != source.fields[names[0]]
    ]
    if alternatives and is_known_as(names[0], known.FIRST_ALLELE + known.ALT):
        raise build_effect_allele_error(source, names + alternatives)


def _matches(source: TableSource, name: str, pattern: str) -> bool:
    """Return whether most of a column's fields, and of its distinct fields, match `pattern`."""
    fields, distinct = source.fields[name], set(source.fields[name])
    if len(distinct) == 1 and len(fields) > _MAX_CONSTANT_ALLELES:
        return False
    return matches_majority(pattern, fields) and matches_majority(pattern, distinct)


def _find_second_allele(
    source: TableSource, first_name: str, candidates: Sequence[str | None]
) -> str | None:
    """Return the first of `candidates` that almost always differs from the column `first_name`."""
    first = pc.ascii_upper(source.sample.get_text(first_name))
    for name in filter(None, candidates):
        is_equal = pc.equal(first, pc.ascii_upper(source.sample.get_text(name))).to_numpy()
        equal_fraction = np.mean(is_equal & source.sample.has_value(name))
        is_same_kind = is_harmonized(name) == is_harmonized(first_name)
        if equal_fraction < _MAX_EQUAL_FRACTION and is_same_kind:
            return name
    return None


def build_effect_allele_error(source: TableSource, names: Sequence[str]) -> InputError:
    """Return the error for columns of alleles among which the effect allele is unknown."""
    return InputError(
        f"{source.path} has bases in {format_list(names)}, and no name says which is the effect "
        "allele, so its signs cannot be aligned with those of the other files. Give its column "
        f"with `effect_allele={{{source.path.name!r}: 'COLUMN'}}`."
    )
