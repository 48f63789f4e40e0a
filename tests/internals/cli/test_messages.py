"""The translation of Python parameters in messages into the command's options."""

import ast
import re
from pathlib import Path

import pytest
import typer.main

import mixcor_ppl as mc
from mixcor_ppl.cli import app
from mixcor_ppl.cli.messages import OPTION_BY_REFERENCE, translate_references

PACKAGE = Path(mc.__file__).parent
# Parameters that the command never passes, or whose messages only a call from Python can cause.
PYTHON_ONLY_PARAMETERS = {
    *("accelerate", "mult", "grid"),  # map_fit and its components
    *("model", "idata", "pi", "n", "rescaled", "group", "by", "predictive", "value"),  # MCMC
    *("mcmc", "coords", "dims", "max_tree_depth"),  # the sampler and its labels
    *("covariance", "size"),  # shrink and draw_effects
    *("rows", "positions"),  # batch readers
    *("observed", "truth"),  # roc and rrmse
    *("pair", "row", "table"),  # single plots
}


def list_references(path):
    """Return the backticked references in the string literals of a module, without docstrings."""
    nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    literals = [node for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
    pattern = re.compile(r"(?<![^\s(])`(\w[^`]*)`")
    return [reference for node in literals for reference in pattern.findall(str(node.value))]


def test_every_reference_is_translated_or_python_only():
    untranslated = {
        (reference, path.name)
        for path in PACKAGE.rglob("*.py")
        for reference in list_references(path)
        if "`" in translate_references(f"`{reference}`")
        and reference.partition("=")[0] not in PYTHON_ONLY_PARAMETERS
    }
    assert untranslated == set()


def test_every_translation_names_an_existing_option():
    commands = typer.main.get_command(app).commands.values()
    parameters = [parameter for command in commands for parameter in command.params]
    options = {name for item in parameters for name in (*item.opts, *item.secondary_opts)}
    assert set(re.findall(r"--[\w-]+", " ".join(OPTION_BY_REFERENCE.values()))) <= options


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Pass `Shat` (or `pval`).", "Pass --shat (or --pval)."),
        ("Set `rescale=False`, or `alpha=1`.", "Set --no-rescale, or --alpha 1."),
        ('Use `prior="uniform"`.', "Use --prior uniform."),
        ("`Z` is empty. `Z` needs rows.", "The input table is empty. The input table needs rows."),
        ("The fit's `df` differs from 'a'.", "The fit's --df differs from 'a'."),
        ("Pass `effect_allele={'a.gz': 'COLUMN'}`.", "Pass --effect-allele a.gz=COLUMN."),
    ],
)
def test_references_are_translated(message, expected):
    assert translate_references(message) == expected


@pytest.mark.parametrize(
    "message",
    [
        "Column 'Shat' is empty.",
        "Column 'my `Shat` values' is empty.",
        "df.csv is empty.",
        "`df`.csv is empty.",
        "data/`Ulist` is empty.",
        "An `unknown` reference.",
    ],
)
def test_other_text_is_unchanged(message):
    assert translate_references(message) == message
