"""Run the code of the manual's pages, and update the output and the figures that they show.

Usage: python docs/run_page.py docs/tutorial.md [PAGE ...]
"""

import io
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

from mixcor_ppl.cli import main

REPOSITORY = Path(__file__).resolve().parents[1]
CODE_BLOCK = re.compile(r"^```(?P<language>\w*)\n(?P<code>.*?)^```", re.MULTILINE | re.DOTALL)
FIGURE_LINK = re.compile(r"\]\((?P<path>figures/[^)]+)\)")


def parse_commands(code: str) -> Iterator[list[str]]:
    """Yield the arguments of each `mixcor` command in shell code."""
    for command in re.split(r"\n| && ", code):
        if command.startswith("mixcor "):
            yield shlex.split(command)[1:]


def run_command(arguments: list[str]) -> None:
    """Run `mixcor` in this process, and raise RuntimeError if it fails."""
    try:
        main(arguments)
    except SystemExit as status:
        if status.code:
            raise RuntimeError(
                f"mixcor {shlex.join(arguments)} exited with {status.code}."
            ) from None


def run_page(page: Path) -> str:
    """Run a page's `python` and `sh` blocks in order, in the current directory, which is empty.

    Return the page's text, with each `output` block replaced by what the block before it printed.
    """
    text = page.read_text(encoding="utf-8")
    published = Path("tests/reference/published.csv")
    published.parent.mkdir(parents=True)
    shutil.copy(REPOSITORY / published, published)
    namespace, printed = {"__name__": "__main__"}, ""

    def run_block(block: re.Match[str]) -> str:
        nonlocal printed
        if block["language"] == "output":
            return f"```output\n{printed}```"
        with redirect_stdout(io.StringIO()) as stdout:
            if block["language"] == "python":
                padding = "\n" * text.count("\n", 0, block.start("code"))  # for line numbers
                exec(compile(padding + block["code"], page, "exec"), namespace)
            elif block["language"] == "sh":
                for arguments in parse_commands(block["code"]):
                    run_command(arguments)
        printed = re.sub(r" +\n", "\n", stdout.getvalue())
        return block[0]

    return CODE_BLOCK.sub(run_block, text)


def update_page(page: Path) -> None:
    """Rewrite the output blocks of a page, and the files in figures/ that it shows."""
    with TemporaryDirectory() as directory, chdir(directory):
        text = run_page(page)
        for path in FIGURE_LINK.findall(text):
            shutil.copy(Path(path).name, page.parent / path)
    page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        update_page(Path(name).resolve())
