"""Reading summary statistics from files, and writing results.

`reading.py` has the entry points. Data flow through the subpackages in this order:

- `readers`: a file of any format becomes batches of Arrow columns.
- `columns`: a sample of rows determines the role of each column. `wide.py` needs no more.
- `statistics`: the columns of a result file become effects and standard errors.
- `harmonization`: ids, loci and alleles become comparable between result files.
- `join`: the rows of several result files become one table, out of core.
"""

from ..data.table import Table
from ..runtime.atomic import atomic_path, refuse_overwrite
from .ld_scores import read_ld_scores
from .rds import read_rds, write_rds
from .reading import open_table, read_blocks, read_table
from .writing import write_blocks

__all__ = [
    "Table",
    "atomic_path",
    "open_table",
    "read_blocks",
    "read_ld_scores",
    "read_rds",
    "read_table",
    "refuse_overwrite",
    "write_blocks",
    "write_rds",
]
