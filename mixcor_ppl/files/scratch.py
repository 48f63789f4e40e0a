"""Arrow tables in scratch files, which keep memory independent of the number of rows."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock, Thread

import numpy as np
import pandas as pd
import pyarrow as pa

from ..exceptions import InputError

type Progress = Callable[[float], object]  # called with the fraction of the work that is done


@contextmanager
def create_scratch_directory() -> Iterator[Path]:
    """Yield a private directory that is removed afterwards."""
    directory = tempfile.mkdtemp(prefix="mixcor-")
    try:
        yield Path(directory)
    finally:
        # Deleting gigabytes is slow, and a second interrupt does not stop another thread.
        remover = Thread(target=shutil.rmtree, args=[directory], kwargs={"ignore_errors": True})
        remover.start()
        remover.join()


def append_scratch(path: Path, table: pa.Table) -> None:
    """Append rows to a scratch file, which is a sequence of Arrow IPC streams."""
    try:
        with path.open("ab") as file, pa.ipc.new_stream(file, table.schema) as writer:
            writer.write_table(table)
    except OSError as error:
        raise InputError(
            f"Cannot write scratch files in {tempfile.gettempdir()} ({error.strerror}). They need "
            "about twice the size of the uncompressed input: set TMPDIR to a directory with that "
            "much free space."
        ) from error


def read_scratch(*paths: Path) -> Iterator[pa.Table]:
    """Yield the rows of scratch files, in the tables in which they were written."""
    for path in paths:
        with pa.OSFile(str(path)) as file:
            while file.tell() < file.size():
                yield pa.ipc.open_stream(file).read_all()


def rebatch(tables: Iterable[pa.Table], row_count: int) -> Iterator[pa.Table]:
    """Yield the same rows in tables of `row_count` rows, except for the last."""
    buffer: list[pa.Table] = []
    for table in tables:
        buffer.append(table)
        while sum(map(len, buffer)) >= row_count:
            combined = pa.concat_tables(buffer)
            yield combined.slice(0, row_count)
            buffer = [combined.slice(row_count)]
    if sum(map(len, buffer)):
        yield pa.concat_tables(buffer)


class Partitions:
    """Rows in numbered scratch files. Threads may add rows concurrently."""

    def __init__(self, prefix: Path) -> None:
        self._prefix = prefix
        self._lock = Lock()
        self.row_counts = Counter[int]()

    def __iter__(self) -> Iterator[int]:
        return iter(sorted(self.row_counts))

    def append(self, partition: int, rows: pa.Table) -> None:
        """Append all `rows` to one partition."""
        with self._lock:
            append_scratch(self.get_path(partition), rows)
            self.row_counts[partition] += len(rows)

    def add(self, partitions: np.ndarray, rows: pa.Table) -> None:
        """Append each row to its entry of `partitions` (n,)."""
        codes, distinct = pd.factorize(partitions)
        # NumPy sorts small integer types in linear time.
        rows = rows.take(np.argsort(codes.astype(np.min_scalar_type(len(distinct))), kind="stable"))
        counts = np.bincount(codes)
        for partition, end, count in zip(distinct.tolist(), counts.cumsum(), counts, strict=True):
            self.append(partition, rows[end - count : end])

    def read(self, partition: int) -> pa.Table:
        """Return the rows of a partition."""
        return pa.concat_tables(read_scratch(self.get_path(partition)))

    def pop(self, partition: int) -> pa.Table:
        """Return the rows of a partition, and delete its file."""
        rows = self.read(partition)
        self.get_path(partition).unlink()
        self.row_counts[partition] = 0
        return rows

    def get_path(self, partition: int) -> Path:
        return Path(f"{self._prefix}-{partition}")
