"""Allele alignment: the signs that make the rows of a variant refer to the same allele."""

from typing import NamedTuple

import numpy as np

from .codes import COMPLEMENT_SUM, is_single_base
from .groups import take_first


class Alignment(NamedTuple):
    """The relation of each row's alleles to the reference alleles of its group."""

    signs: np.ndarray  # 1 if equal, -1 if swapped, 0 if they do not match
    is_strand_flipped: np.ndarray
    is_palindromic: np.ndarray  # A/T or C/G, whose strand cannot be determined


def align_alleles(groups: np.ndarray, alleles: np.ndarray) -> Alignment:
    """Compare `alleles` (2, n), the codes of the effect and the other allele, in `groups` (n,)."""
    reference = _find_reference_alleles(groups, alleles)
    signs = _compare_alleles(alleles, reference)
    may_be_flipped = (signs == 0) & is_single_base(alleles).all(axis=0)
    if may_be_flipped.any():
        flipped_signs = _compare_alleles(COMPLEMENT_SUM - alleles, reference)
        signs = np.where(may_be_flipped, flipped_signs, signs)
    are_complements = reference[0] + reference[1] == COMPLEMENT_SUM
    is_palindromic = is_single_base(reference).all(axis=0) & are_complements
    return Alignment(signs, may_be_flipped & (signs != 0), is_palindromic)


def _find_reference_alleles(groups: np.ndarray, alleles: np.ndarray) -> np.ndarray:
    """Return, for each row, the first complete pair of alleles in its group, as (2, n)."""
    reference = take_first(groups, alleles.all(axis=0), alleles)
    # PLINK 1.9 gives one allele. If a group has no complete pair, a different allele is the second
    # one, unless it may be the same allele on the other strand.
    single = alleles.max(axis=0)
    is_unpaired = (reference[0] == 0) & (single > 0)
    if is_unpaired.any():
        first = take_first(groups, is_unpaired, single)
        is_second = is_unpaired & (single != first) & (single + first != COMPLEMENT_SUM)
        reference += [first, take_first(groups, is_second, single)]
    return reference


def _compare_alleles(alleles: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return the signs of `Alignment` on one strand. An unknown allele matches any allele."""
    is_equal = ((alleles == reference) | (alleles == 0)).all(axis=0)
    is_swapped = ((alleles == reference[::-1]) | (alleles == 0)).all(axis=0)
    return is_equal.astype(np.int8) - (is_swapped & ~is_equal)
