"""The out-of-core step of the join: the rows of all files are grouped by site.

A site is a set of rows that have the same id or, if the files are on one genome build, the same
locus. Its number is the key of its first row, so the result keeps the order of the input. Each
step has one hash partition of the rows in memory, so the time is linear in their number.
"""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from threading import Event

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..harmonization.codes import Codebook
from ..harmonization.groups import find_minima, is_any_in_group, number_groups, take_first
from ..scratch import Partitions, Progress, rebatch
from .result_file import ROW_BITS, ResultFile
from .threads import map_in_threads, scale_progress

# Performance only.
PARTITION_ROWS = 1_000_000  # in a hash partition
BLOCK_ROWS = 500_000  # in a block of the result
_HASHED_BYTES = 32  # at the end of a name; a multiple of 8
# Files are on different builds if over this fraction of their shared ids differ in locus.
_MAX_MOVED_FRACTION = 0.1


class SiteGrouper:
    """Groups the rows of `files` by site, through scratch files in `directory`."""

    def __init__(self, files: Sequence[ResultFile], codebook: Codebook, directory: Path) -> None:
        self._files, self._codebook = files, codebook
        self._rows = Partitions(directory / "rows")  # by id
        self._sites = Partitions(directory / "sites")  # one for each entry of `_rows`
        self._loci = Partitions(directory / "loci")  # those of each site, by locus
        self._links = Partitions(directory / "links")  # from a site to an earlier one, by id
        self._output = Partitions(directory / "output")  # by ranges of sites
        row_count = sum(file.source.estimate_row_count() for file in files)
        self._partition_count = row_count // PARTITION_ROWS + 1
        self._stop = Event()

    def run(self, progress: Progress) -> bool:
        """Read and group all rows. Return whether the files are on one genome build."""

        def report_reading(_: float) -> None:
            progress(0.7 * float(np.mean([file.source.fraction_read for file in self._files])))

        map_in_threads(self._read_file, range(len(self._files)), report_reading, self._stop)
        counts = map_in_threads(self._group_by_id, self._rows, scale_progress(progress, 0.7, 0.85))
        moved_count, compared_count = np.sum(counts, axis=0)
        same_build = bool(moved_count <= _MAX_MOVED_FRACTION * compared_count)
        if same_build:
            map_in_threads(self._link_by_locus, self._loci, scale_progress(progress, 0.85, 0.9))
        map_in_threads(self._assign_sites, self._rows, scale_progress(progress, 0.9, 1))
        return same_build

    def list_blocks(self) -> list[list[int]]:
        """Group the output partitions, which are small for sites of later files, into blocks."""
        blocks, row_count = defaultdict(list), 0
        for partition in self._output:
            row_count += self._output.row_counts[partition]
            blocks[row_count // BLOCK_ROWS].append(partition)
        return list(blocks.values())

    def pop_block(self, partitions: Sequence[int]) -> pa.Table:
        """Return the rows of a block of complete sites, sorted by site and row key."""
        rows = pa.concat_tables(map(self._output.pop, partitions)).combine_chunks()
        return rows.take(np.lexsort([rows["row_key"].to_numpy(), rows["site"].to_numpy()]))

    def _hash(self, values: np.ndarray) -> np.ndarray:
        """Return the partition of each integer."""
        return pd.util.hash_array(values) % self._partition_count

    def _read_file(self, index: int) -> None:
        as_z_scores = not all(file.estimator.has_standard_errors for file in self._files)
        batches = self._files[index].read(index, self._codebook, as_z_scores)
        for rows in rebatch(batches, BLOCK_ROWS // 2):
            codes = rows["feature"].to_numpy() + rows["id_locus"].to_numpy()
            self._rows.add(self._hash(codes + _compute_checksums(rows["name"])), rows)
            if self._stop.is_set():
                return

    def _group_by_id(self, partition: int) -> tuple[int, int]:
        """Write each id's site and loci. Count the ids that differ in locus, and those compared."""
        rows = self._rows.read(partition)
        features, loci, row_keys = (rows[n].to_numpy() for n in ("feature", "locus", "row_key"))
        ids = _number_ids(rows)
        sites = find_minima(ids, row_keys)[ids]
        self._sites.append(partition, pa.table({"site": sites}))

        has_locus = loci > 0
        first_keys, first_loci = take_first(ids, has_locus, np.stack([row_keys, loci]))
        is_moved = has_locus & (loci != first_loci)
        # An id that occurs at several loci, such as a placeholder, links all of them to its site.
        mask = is_moved | (row_keys == first_keys)
        columns = {"feature": features[mask], "locus": loci[mask], "site": sites[mask]}
        table = pa.table(columns | {"partition": np.full(mask.sum(), partition)})
        self._loci.add(self._hash(features[mask] + loci[mask]), table)

        in_other_file = has_locus & (row_keys >> ROW_BITS != first_keys >> ROW_BITS)
        is_compared = (row_keys == sites) & is_any_in_group(ids, in_other_file)
        return (is_compared & is_any_in_group(ids, is_moved)).sum(), is_compared.sum()

    def _link_by_locus(self, partition: int) -> None:
        """Link each site to the first site at the same locus."""
        features, loci, sites, partitions = (
            c.to_numpy() for c in self._loci.pop(partition).columns
        )
        groups = number_groups(features, loci)
        targets = find_minima(groups, sites)[groups]
        mask = targets < sites
        self._links.add(partitions[mask], pa.table({"site": sites[mask], "target": targets[mask]}))

    def _assign_sites(self, partition: int) -> None:
        """Write the rows with their final site, partitioned by ranges of sites."""
        rows, sites = self._rows.pop(partition), self._sites.pop(partition)["site"].to_numpy()
        if self._links.row_counts[partition]:
            targets = self._links.pop(partition).to_pandas().groupby("site")["target"].min()
            indices = targets.index.get_indexer(sites)
            sites = np.where(indices < 0, sites, targets.to_numpy()[indices])
        rows = rows.append_column("site", [sites]).append_column(
            "has_name", rows["name"].is_valid()
        )
        sites_per_block = BLOCK_ROWS // len(self._files) + 1
        self._output.add(
            sites // sites_per_block, rows.drop_columns(["feature", "name", "id_locus"])
        )


def _number_ids(rows: pa.Table) -> np.ndarray:
    """Return a small integer for each row, which is equal in rows with the same id."""
    names = rows["name"].combine_chunks().dictionary_encode(null_encoding="encode")
    id_loci, features = rows["id_locus"].to_numpy(), rows["feature"].to_numpy()
    locus_codes = len(names.dictionary) + number_groups(id_loci)
    ids = np.where(id_loci > 0, locus_codes, names.indices.to_numpy())
    return number_groups(features, ids) if features.any() else ids


def _compute_checksums(names: pa.ChunkedArray) -> np.ndarray:
    """Return an integer for each name. Arrow has no hash function, and pandas' is far slower."""
    ends = pc.binary_slice(names.fill_null("").cast(pa.binary()), -_HASHED_BYTES, 2**31 - 1)
    padded = pc.ascii_rpad(ends.combine_chunks().view(pa.string()), _HASHED_BYTES)
    words = np.frombuffer(padded.buffers()[2], np.int64, len(names) * _HASHED_BYTES // 8)
    return words.reshape(len(names), -1).sum(axis=1)
