"""The options that several subcommands share. Typer names each option after its parameter."""

import csv
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, is_dataclass
from functools import partial, wraps
from pathlib import Path
from typing import Annotated, Any

import typer


def option(metavar: str, help: str, **settings: Any) -> Any:
    """Declare an option that takes a value."""
    return typer.Option(metavar=metavar, help=help, **settings)


def flag(name: str, help: str) -> Any:
    """Declare an option that takes no value."""
    return typer.Option(name, help=help, show_default=False)


def _column_option(content: str) -> Any:
    return option("[FILE=]COL", f"{content} in result files, or in one. May be repeated.")


def _check_probability(value: float | None) -> float | None:
    if value is not None and not 0 < value < 1:
        raise typer.BadParameter(f"must be in (0, 1); got {value:g}.")
    return value


file_option = partial(option, "FILE")
probability_option = partial(option, "P", callback=_check_probability)

OptionalPath = Path | None
Values = list[str] | None  # of an option that may be repeated
Files = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE...",
        help="One wide or long table, or one result file (or directory) per condition.",
    ),
]
Seed = Annotated[int, option("N", "Seed of the random numbers.", min=0)]
Level = Annotated[float, probability_option("Probability of the intervals.")]


@dataclass(frozen=True)
class ReaderOptions:
    """How to read the summary statistics."""

    shat: Annotated[OptionalPath, file_option("Standard errors of a wide table of effects.")] = None
    pval: Annotated[OptionalPath, file_option("Two-sided p-values, in place of --shat.")] = None
    df: Annotated[Values, option("LIST", "Degrees of freedom: one, or one per condition.")] = None
    id: Annotated[Values, option("[FILE=]LIST", "Columns that identify a row.")] = None
    columns: Annotated[Values, option("LIST", "Conditions to take from a single table.")] = None
    condition: Annotated[str | None, option("COL", "Column of conditions in a long table.")] = None
    sheet: Annotated[str | None, option("NAME", "Worksheet of an xlsx file.")] = None
    names: Annotated[Values, option("LIST", "The condition of each result file.")] = None
    effect: Annotated[Values, _column_option("Effects")] = None
    se: Annotated[Values, _column_option("Standard errors")] = None
    z: Annotated[Values, _column_option("z-scores")] = None
    p: Annotated[Values, _column_option("Two-sided p-values")] = None
    effect_allele: Annotated[Values, _column_option("Effect alleles")] = None
    other_allele: Annotated[Values, _column_option("Other alleles")] = None
    ld_scores: Annotated[
        OptionalPath, option("PATH", "LDSC's directory or prefix, or a table of id and LD score.")
    ] = None


@dataclass(frozen=True)
class ModelOptions:
    """The rows to fit, and the model."""

    ulist: Annotated[
        Values,
        option(
            "LIST",
            "'canonical' for mashr's patterns, .rds files of matrices, or both. "
            "By default the patterns are learned from the data.",
        ),
    ] = None
    alpha: Annotated[
        float | None,
        option(
            "A",
            "Patterns describe effects (0) or z-scores (1). "
            "By default it is chosen from the data, or 0 with --ulist.",
            min=0,
            max=1,
        ),
    ] = None
    rescale: Annotated[
        bool | None,
        flag(
            "--rescale/--no-rescale",
            "Estimate the noise SD of every column, or of none. "
            "By default, where the data reject a noise SD of 1.",
        ),
    ] = None
    fixed_v: Annotated[
        str | None, file_option("Fix V at this matrix, saved fit or single correlation.")
    ] = None
    groups: Annotated[
        OptionalPath, file_option("Table of id and group (gene, LD block) of dependent rows.")
    ] = None
    group_by: Annotated[
        str | None, option("SEP", "Take each row's group from its id, before the first SEP.")
    ] = None
    subset: Annotated[
        int | None, option("N", "Use N random rows. By default up to 5 million entries.", min=1)
    ] = None
    seed: Seed = 0


@dataclass(frozen=True)
class StrongOptions:
    """The rows from which the default patterns are learned, if not the fitted rows."""

    strong: Annotated[
        list[Path] | None,
        file_option(
            "Learn the patterns from these top hits: a table like the input, or repeated for each "
            "result file. 'top' takes the row with the largest |z| in each group."
        ),
    ] = None
    strong_shat: Annotated[OptionalPath, file_option("Standard errors of --strong.")] = None
    strong_pval: Annotated[OptionalPath, file_option("Two-sided p-values of --strong.")] = None

    @property
    def is_top(self) -> bool:
        return self.strong == [Path("top")]

    @property
    def paths(self) -> list[Path | None]:
        return [*(self.strong or ()), self.strong_shat, self.strong_pval]


def split_list(values: Values) -> list[str]:
    """Return the items of a list option, which may be repeated, a line of CSV, or both."""
    rows = csv.reader(values or (), skipinitialspace=True)
    return [item.strip() for row in rows for item in row if item.strip()]


def quote_list(items: Iterable[object]) -> list[str]:
    """Return the values of a list option for which `split_list` gives these items."""
    return ['"{}"'.format(str(item).replace('"', '""')) for item in items]


def flatten_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap `command` so that Typer sees each field of a dataclass parameter as an option."""
    groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            parameters += inspect.signature(groups[name]).parameters.values()
        else:
            parameters.append(parameter)
    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]

    @wraps(command)
    def call_with_groups(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in fields(group)})
        command(**values)

    call_with_groups.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call_with_groups.__annotations__ = {item.name: item.annotation for item in parameters}
    return call_with_groups
