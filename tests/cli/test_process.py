"""Behaviour of the process: imports, signals, pipes and the display."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from cli_support import FIXED_V, run_command, write_z_scores

import mixcor_ppl as mc

# A thread that never ends represents JAX's compiler, which cannot be interrupted.
SIGNAL_DURING_COMPILATION = """
import signal, sys, threading, types
import mixcor_ppl
from mixcor_ppl.cli import main

def compile_forever(*_, **__):
    sys.modules["jax"] = types.ModuleType("jax")
    threading.Thread(target=threading.Event().wait).start()
    signal.raise_signal(signal.SIGTERM)

mixcor_ppl.map_fit = compile_forever
main()
"""


def run_python(*args, stdout=subprocess.PIPE):
    """Run Python without a display, and with a Matplotlib backend that would need one."""
    environment = os.environ | {"PYTHONPATH": str(Path(mc.__file__).parents[1])}
    environment |= {"MPLBACKEND": "tkagg", "DISPLAY": "", "PYTHONUNBUFFERED": ""}
    streams = {"stdout": stdout, "stderr": subprocess.PIPE}
    return subprocess.run(
        [sys.executable, *args], env=environment, text=True, timeout=300, **streams
    )


@pytest.mark.parametrize(
    ("arguments", "excluded_modules"),
    [
        ("--version", {"numpy", "pandas"}),
        ("fit --help", {"numpy", "pandas"}),
        ("fit z.csv --out fit.json", {"jax", "arviz", "matplotlib", "xarray"}),
    ],
)
def test_unneeded_libraries_are_not_imported(arguments, excluded_modules):
    write_z_scores(row_count=200)
    process = run_python("-X", "importtime", "-m", "mixcor_ppl", *arguments.split())
    imported = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert (process.returncode, imported & {"typer", *excluded_modules}) == (0, {"typer"})


def test_plot_needs_no_display():
    write_z_scores(row_count=200)
    process = run_python("-m", "mixcor_ppl", "fit", "z.csv", *FIXED_V, "--plot", "fit.png")
    assert process.returncode == 0
    assert Path("fit.png").read_bytes().startswith(b"\x89PNG")


def test_closed_pipe_prints_no_error():
    read_end, write_end = os.pipe()
    os.close(read_end)
    process = run_python("-m", "mixcor_ppl", "--version", stdout=write_end)
    os.close(write_end)
    assert (process.returncode, process.stderr) == (1, "")


def test_signal_during_compilation_ends_the_process():
    write_z_scores()
    process = run_python("-c", SIGNAL_DURING_COMPILATION, "fit", "z.csv", "--out", "fit.json")
    assert (process.returncode, process.stdout, os.listdir()) == (143, "", ["z.csv"])


def test_signal_discarded_in_a_finalizer_is_resent(monkeypatch):
    class SignalInFinalizer:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    def wait_for_signal(*_, **__):
        SignalInFinalizer()
        time.sleep(30)
        pytest.fail("The signal was lost.")

    write_z_scores()
    monkeypatch.setattr(mc, "map_fit", wait_for_signal)
    assert "Exception" not in run_command("fit", "z.csv", status=128 + signal.SIGTERM).stderr
