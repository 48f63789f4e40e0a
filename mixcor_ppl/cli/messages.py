"""Output to standard error, and the translation of Python parameters into options."""

import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..exceptions import MixcorWarning

# The parameters whose options have the same names.
_SAME_NAMES = """
    shat pval df id columns sheet names condition effect se z p effect_allele other_allele ld_scores
    alpha rescale strong prior max_iter level draws tune chains seed threshold fsr factor
    pattern_weights target_accept rho effect_sd missing
"""
# The replacement of each reference that the library's messages put in backticks. A reference
# without an entry of its own becomes "--option value" if it has the form `name=value`, and
# "--option key=value" if it has the form `name={'key': 'value'}`.
OPTION_BY_REFERENCE = {
    **{name: f"--{name.replace('_', '-')}" for name in _SAME_NAMES.split()},
    "Z": "the input table",
    "Z.T": "the transposed table",
    "fit": "the fit",
    "Shat": "--shat",
    "Ulist": "--ulist",
    "V": "--fixed-v",
    "rescale=True": "--rescale",
    "rescale=False": "--no-rescale",
    "separate=True": "--separate",
    "groups": "--groups or --group-by",
    "contrasts": "--contrast",
    "combinations": "--combination",
    "init_rho": "initial correlations",
}
# The first alternative consumes quoted labels. The lookarounds of the second exclude file names.
_REFERENCE = re.compile(
    r"""(?<![\w`])(['"]).*?\1|(?<![^\s(])`(?P<reference>[^`]+)`(?![\w/\\]|\.\w)"""
)


def translate_references(message: str) -> str:
    """Replace each backticked Python parameter by its option, except in the user's own text."""
    return _REFERENCE.sub(_translate_match, message)


def _translate_match(match: re.Match[str]) -> str:
    reference = match["reference"] or ""
    name, _, value = reference.partition("=")
    if reference in OPTION_BY_REFERENCE:
        text = OPTION_BY_REFERENCE[reference]
    elif name in OPTION_BY_REFERENCE:
        value = value.strip("{}'\"").replace("': '", "=")
        text = f"{OPTION_BY_REFERENCE[name]} {value}"
    else:
        return match[0]
    starts_sentence = match.start() == 0 or match.string.endswith((". ", "? "), 0, match.start())
    return text[0].upper() + text[1:] if starts_sentence else text


def print_message(text: str) -> None:
    """Print to standard error, above any progress bar."""
    from tqdm import tqdm

    tqdm.write(text, sys.stderr)


def print_warning(message: str) -> None:
    """Print a warning of the library to standard error, in terms of the command's options."""
    print_message(f"Warning: {translate_references(message)}")


@contextmanager
def defer_warnings() -> Iterator[None]:
    """Record warnings, and print each once after the block, so that they follow the results."""
    with warnings.catch_warnings(record=True, action="always", category=MixcorWarning) as recorded:
        yield
    for message in dict.fromkeys(str(warning.message) for warning in recorded):
        print_warning(message)


@contextmanager
def show_progress_bar(title: str) -> Iterator[Callable[[float], object]]:
    """Yield a callback that takes the completed fraction. Only a terminal shows the bar."""
    from tqdm import tqdm

    layout = "{l_bar}{bar}| {elapsed}<{remaining}"
    with tqdm(desc=title, total=1.0, bar_format=layout, disable=None, leave=False) as bar:
        yield lambda fraction: bar.update(fraction - bar.n)
