"""The result file of one condition, as a stream of harmonized rows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...exceptions import InputError
from ..column_names import find_column, format_list, normalize_column_name
from ..columns.alleles import AlleleColumns, build_effect_allele_error, detect_allele_columns
from ..columns.ids import detect_id_columns
from ..columns.keys import KeyColumns, detect_key_columns, reconcile_key_columns
from ..harmonization.codes import Codebook
from ..harmonization.ids import parse_ids
from ..readers.fields import FieldBatch, check_last_id
from ..readers.source import TableSource
from ..statistics.detection import detect_estimator
from ..statistics.estimator import Estimator

ROW_BITS = 40  # a row key has the row number in these low bits, and the file's index above them
_MAX_INVALID_FRACTION = 0.1  # more invalid rows than this indicate a wrong column
_MAX_INVALID_IN_SMALL_FILE = 5  # rows that are tolerated regardless, up to half of the file
# The marginal tests of a variant, in order of preference. regenie's interaction runs add a suffix.
_GENETIC_MODELS = tuple(f"{model}{s}" for model in ("ADD", "DOM", "REC") for s in ("", "-CONDTL"))


def exceeds_drop_limit(count: int, row_count: int) -> bool:
    """Return whether `count` invalid rows of `row_count` are too many to drop."""
    small_file_limit = min(_MAX_INVALID_IN_SMALL_FILE, row_count / 2)
    return count > max(_MAX_INVALID_FRACTION * row_count, small_file_limit)


@dataclass
class ResultFile:
    """A file, the roles of its columns, and the counts of its rows so far."""

    source: TableSource
    keys: KeyColumns
    estimator: Estimator
    alleles: AlleleColumns
    test_filter: tuple[str, str] | None  # the column TEST, and its value in the rows to keep
    has_alleles: bool  # in columns or in the ids
    has_loci: bool
    dropped: Counter[str] = field(default_factory=Counter)  # by reason
    counts: Counter[str] = field(default_factory=Counter)  # by the events of `pair_rows`

    @property
    def description(self) -> str:
        clauses = [f"id from {format_list(self.keys.ids)}", self.estimator.derivation.description]
        if self.estimator.df < np.inf:
            clauses.append(f"t statistics with {self.estimator.df:g} degrees of freedom")
        if self.counts["corrected"]:
            names = [next(iter(check.columns.values())) for check in self.estimator.checks]
            origin = " or ".join(names) or "the smallest possible p-value"
            clauses.append(f"z-score from {origin} in {self.counts['corrected']:,} rows")
        if self.test_filter is not None:
            clauses.append("rows with {} = {}".format(*self.test_filter))
        if self.alleles.names:
            clauses.append(self.alleles.description)
        elif self.has_alleles:
            clauses.append("effect allele last in the id")
        return "; ".join(clauses)

    def read(self, file_index: int, codebook: Codebook, as_z_scores: bool) -> Iterator[pa.Table]:
        """Yield the valid rows, and count the others in `dropped`.

        The columns are below. Codes are those of `codebook`, in which 0 is unknown.

        - row_key: the file's index and the row number, which sorts in input order.
        - feature, name, id_locus: equal in rows with the same id. The id is a name or a locus.
        - locus, chromosome: from the chromosome and position columns, or else from the id.
        - label, alias: the id as it is shown, and any second id.
        - effect_allele, other_allele, effect and, unless `as_z_scores`, standard_error.
        """
        names = [*self.keys.ids, *self.keys.locus, *self.keys.alias, *self.estimator.names]
        names += self.alleles.names + ([self.test_filter[0]] if self.test_filter else [])
        invalid_counts, examples = Counter[str](), dict[str, str]()
        row_count, last_id = 0, None
        for batch in filter(len, map(self._filter_tests, self.source.read_batches(names))):
            rows, invalid_masks = self._harmonize(batch, file_index, codebook, as_z_scores)
            is_blank = invalid_masks["no id"] & np.isnan(rows["effect"].to_numpy())
            is_valid = ~is_blank
            row_count += int(is_valid.sum())
            if is_valid.any():
                last_id = rows["label"][np.flatnonzero(is_valid)[-1]].as_py()
            for reason, mask in invalid_masks.items():
                indices = np.flatnonzero(mask & is_valid)
                if len(indices):
                    row_number, label = batch.row_numbers[indices[0]], rows["label"][indices[0]]
                    examples.setdefault(reason, f"row {row_number} (id {label.as_py()!r})")
                    invalid_counts[reason] += len(indices)
                    is_valid[indices] = False
            yield rows if is_valid.all() else rows.filter(is_valid)

        check_last_id(self.source.path, last_id)
        if exceeds_drop_limit(invalid_counts.total(), row_count):
            reason, _ = invalid_counts.most_common(1)[0]
            raise InputError(
                f"{self.source.path}: {invalid_counts.total():,} of {row_count:,} rows are "
                f"unusable, most for one reason ({reason}), such as {examples[reason]}. The "
                f"columns used are: {self.description}. Delete those rows, or name the right "
                "columns with `id`, `effect`, `se`, `p` or `z`."
            )
        self.dropped += invalid_counts

    def _filter_tests(self, batch: FieldBatch) -> FieldBatch:
        if self.test_filter is None:
            return batch
        column, value = self.test_filter
        tests = batch.get_text(column)
        is_selected = pc.equal(tests, value).to_numpy()
        is_other_test = pc.not_equal(tests, "").to_numpy() & ~is_selected
        self.dropped += Counter({"covariate or other test": int(is_other_test.sum())})
        return batch.filter(is_selected)

    def _harmonize(
        self, batch: FieldBatch, file_index: int, codebook: Codebook, as_z_scores: bool
    ) -> tuple[pa.Table, dict[str, np.ndarray]]:
        """Return all rows of a batch, and the masks of the invalid ones by reason."""
        columns, id_alleles = self.keys.read(batch, codebook)
        estimates = self.estimator.read(batch, columns["label"])
        self.dropped["no p-value, or a failed test"] += estimates.failed_count
        self.counts["corrected"] += estimates.corrected_count
        alleles = id_alleles
        if self.alleles.names:
            alleles = _complete_alleles(self.alleles.read(batch, codebook), id_alleles)
        columns["row_key"] = (file_index << ROW_BITS) + batch.row_numbers
        columns["effect_allele"], columns["other_allele"] = alleles
        if as_z_scores:
            with np.errstate(all="ignore"):
                columns["effect"] = estimates.effects / estimates.standard_errors
        else:
            columns |= {"effect": estimates.effects, "standard_error": estimates.standard_errors}
        has_no_name = columns["name"].is_null().to_numpy(zero_copy_only=False)
        has_no_id = has_no_name & (columns["id_locus"] == 0)
        return pa.table(columns), estimates.invalid_masks | {"no id": has_no_id}


def get_files(rows: pa.Table) -> np.ndarray:
    """Return the file index of each row that `ResultFile.read` yielded."""
    return rows["row_key"].to_numpy() >> ROW_BITS


def get_alleles(rows: pa.Table) -> np.ndarray:
    """Return the effect and the other alleles (2, n), as unknown in rows without a value."""
    alleles = np.stack([rows["effect_allele"].to_numpy(), rows["other_allele"].to_numpy()])
    return np.where(np.isnan(rows["effect"].to_numpy()), 0, alleles)


def _complete_alleles(alleles: np.ndarray, id_alleles: np.ndarray) -> np.ndarray:
    """Fill in an unknown allele if the id has both it and the known one. Both arrays are (2, n)."""
    if not id_alleles.any():
        return alleles
    alt, ref = id_alleles
    opposite: np.ndarray = np.select([alleles[::-1] == alt, alleles[::-1] == ref], [ref, alt])
    return np.where(alleles > 0, alleles, opposite)


def detect_result_files(
    sources: Sequence[TableSource], options: Sequence[dict[str, list[str]]]
) -> list[ResultFile]:
    """Detect the columns of each file. `options` has the user's columns for each, by parameter."""
    given = [{r: names[0] for r, names in o.items() if r != "id"} for o in options]
    estimators = list(map(detect_estimator, sources, given, strict=True))
    keys = []
    for j, source in enumerate(sources):
        exclude = [*estimators[j].names, *given[j].values()]
        ids = options[j].get("id") or detect_id_columns(source, exclude)
        keys.append(detect_key_columns(source, ids, are_given="id" in options[j]))
    keys = reconcile_key_columns(sources, keys, ["id" in option for option in options])

    files = []
    for source, key, estimator, columns in zip(sources, keys, estimators, given, strict=True):
        parsed = parse_ids(source.sample.get_ids(key.variant), Codebook())
        ids_have_alleles = bool(parsed.alleles.any())
        exclude = [*estimator.names, *key.variant, *key.features]
        alleles = detect_allele_columns(source, columns, exclude, ids_have_alleles)
        has_alleles = ids_have_alleles or bool(alleles.names)
        has_loci = bool(key.locus or parsed.loci.any())
        test = _find_test(source)
        files.append(ResultFile(source, key, estimator, alleles, test, has_alleles, has_loci))

    # If all files use the same names, either allele aligns the signs.
    headers = {tuple(map(normalize_column_name, f.alleles.names)) for f in files if f.has_alleles}
    for file in files:
        if len(headers) > 1 and not file.alleles.is_effect_known:
            raise build_effect_allele_error(file.source, file.alleles.names)
    return files


def _find_test(source: TableSource) -> tuple[str, str] | None:
    """Return PLINK's or regenie's column TEST, and its value for the test of the variant itself."""
    column = find_column(source.names, ["test"])
    if column is None or source.has_fractions(column):
        return None
    tests = set(source.fields[column])
    if tests.isdisjoint(_GENETIC_MODELS[:2]):
        for batch in source.read_batches([column]):
            tests |= set(_GENETIC_MODELS) & set(pc.unique(batch.get_text(column)).to_pylist())
    return next(((column, model) for model in _GENETIC_MODELS if model in tests), None)
