import pandas as pd
import pytest

from mixcor_ppl.files import read_table


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes bytes, or text as UTF-8, and returns the file's path."""

    def write(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read_columns(write_file):
    """Return a function that reads a result file with the given columns, and ids g0, g1, ..."""

    def read(columns, **options):
        frame = pd.DataFrame(columns).rename(index="g{}".format)
        text = frame.to_csv(sep=" ", index_label="gene", na_rep="NA")
        return read_table(write_file(text), **options)

    return read
