"""Integer codes for alleles, loci and features, which are equal between files. 0 is unknown."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from itertools import count

import numpy as np
import pyarrow as pa

from ..readers.fields import MISSING_VALUES

ENSEMBL_VERSION = r"(ENS[A-Z]*\d+)\.\d+"
COMPLEMENT_SUM = 5  # A, C, G and T have the codes 1 to 4, so complements sum to this
POSITION_BITS = 36  # a locus has the position in these low bits, and the chromosome above them
_MISSING_UPPER = frozenset(text.upper() for text in MISSING_VALUES)
# Chromosomes with two names, which get consecutive codes. PLINK numbers the first two.
_CHROMOSOME_ALIASES = ("X", "23", "Y", "24", "M", "MT")

type Text = pa.Array | pa.ChunkedArray


class Codebook:
    """Assigns a code to each new value. Threads may share it."""

    def __init__(self) -> None:
        self._alleles = _create_codes("", "A", "C", "G", "T")
        self._chromosomes = _create_codes("", *_CHROMOSOME_ALIASES)
        self._features = _create_codes("")

    def encode_alleles(self, text: Text) -> np.ndarray:
        """Encode alleles, ignoring case."""
        return _encode(text, self._alleles, _normalize_case)

    def encode_features(self, text: Text) -> np.ndarray:
        """Encode genes and other features, ignoring Ensembl's version suffix."""
        pattern = re.compile(ENSEMBL_VERSION)
        return _encode(text, self._features, lambda name: pattern.sub(r"\1", name))

    def encode_chromosomes(self, text: Text) -> np.ndarray:
        """Encode chromosomes. chr1, 01 and 1 are equal."""
        return _encode(text, self._chromosomes, _normalize_chromosome)

    def encode_loci(self, chromosomes: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Encode each chromosome's code and position as one integer. X and 23 are equal."""
        has_alias = chromosomes <= len(_CHROMOSOME_ALIASES)
        codes = (chromosomes + has_alias * (chromosomes % 2)).astype(np.int64)
        is_valid = (codes > 0) & (positions > 0) & (positions < 2**POSITION_BITS)
        is_valid &= positions == np.floor(positions)
        offsets = np.where(is_valid, positions, 0).astype(np.int64)
        return np.where(is_valid, (codes << POSITION_BITS) + offsets, 0)

    @cached_property
    def allele_names(self) -> pa.Array:
        """The allele of each code, once all files have been read. That of 0 is null."""
        return _list_names(self._alleles)

    @cached_property
    def chromosome_names(self) -> pa.Array:
        """The same for chromosomes."""
        return _list_names(self._chromosomes)


def is_single_base(alleles: np.ndarray) -> np.ndarray:
    """Return whether each allele code is that of A, C, G or T."""
    return (alleles > 0) & (alleles < COMPLEMENT_SUM)


def _create_codes(*initial_keys: str) -> dict[str, int]:
    """Return a dict that assigns the next integer to each key on its first lookup."""
    counter = count()
    return defaultdict(counter.__next__, {key: next(counter) for key in initial_keys})


def _list_names(codes: dict[str, int]) -> pa.Array:
    names = {code: name for name, code in codes.items()}
    return pa.array([names.get(code) or None for code in range(max(names) + 1)], pa.string())


def _normalize_case(text: str) -> str:
    text = text.strip().upper()
    return "" if text in _MISSING_UPPER else text


def _normalize_chromosome(text: str) -> str:
    return _normalize_case(text).removeprefix("CHR").lstrip("0")


def _encode(text: Text, codes: dict[str, int], normalize: Callable[[str], str]) -> np.ndarray:
    """Return the code of each string, normalizing each distinct string once."""
    array = text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
    encoded = array.fill_null("").dictionary_encode()
    distinct_codes = [codes[normalize(name)] for name in encoded.dictionary.to_pylist()]
    return np.array(distinct_codes, np.int32)[encoded.indices.to_numpy()]
