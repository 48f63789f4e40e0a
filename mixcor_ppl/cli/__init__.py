"""The `mixcor` command. Each subcommand imports its libraries itself, so that `--help` is fast."""

import io
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from .. import __version__
from ..runtime.memory import limit_address_space
from .fit import run_fit
from .messages import print_message, translate_references
from .options import flatten_option_groups
from .sample import run_sample
from .shrink import run_shrink
from .signals import exit_on_signals
from .simulate import run_simulate

__all__ = ["main"]

app = typer.Typer(
    help="Noise correlation of z-scores across conditions, with error bars.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (run_fit, run_sample, run_shrink, run_simulate):
    app.command(command.__name__.removeprefix("run_"))(flatten_option_groups(command))


@app.callback(invoke_without_command=True)
def _print_version(
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    if version:
        typer.echo(f"mixcor {__version__}")
        raise typer.Exit


_command = typer.main.get_command(app)


def main(args: Sequence[str] | None = None) -> None:
    """Run the command on `args`, by default those of the process, and exit with its status."""
    limit_address_space()
    # The console's encoding may lack a label's letters.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with exit_on_signals(is_main_program=args is None):
        try:
            _command(args, prog_name="mixcor")
        except (ValueError, OSError, ImportError) as error:
            print_message(f"Error: {translate_references(str(error))}")
            sys.exit(1)
        except MemoryError:
            print_message("Error: Out of memory. Use fewer rows (--subset) or columns (--columns).")
            sys.exit(1)
