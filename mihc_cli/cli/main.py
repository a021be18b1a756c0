"""The `mihc` command. Command modules import their workflow when called, which keeps `--help` quick."""

import atexit
import gc
import signal
import sys

import typer

from mihc_cli.cli.annotate import annotate
from mihc_cli.cli.demo import demo
from mihc_cli.cli.doctor import doctor
from mihc_cli.cli.evaluate import evaluate
from mihc_cli.cli.install_scripts import install_scripts
from mihc_cli.cli.panel import panel
from mihc_cli.cli.report import report
from mihc_cli.cli.sync import sync
from mihc_cli.cli.terminal import errors
from mihc_cli.cli.train import train
from mihc_cli.cli.translate import translate
from mihc_cli.cli.unmix import unmix
from mihc_cli.errors import MihcError

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def describe() -> None:
    """Find and classify cells in multiplex brightfield IHC, from and into QuPath projects."""


app.command()(demo)
app.command()(train)
app.command()(annotate)
app.command()(evaluate)
app.command()(unmix)
app.command()(report)
app.add_typer(panel, name="panel")
app.add_typer(translate, name="translate")
app.command()(sync)
app.command()(install_scripts)
app.command()(doctor)


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # which a CUDA build of torch loads to train, and which would report leaks
        gc.freeze()


def main() -> None:
    # Importing torch makes a million objects and little garbage; walking them takes a fifth of a short run.
    gc.set_threshold(100_000)
    atexit.register(_skip_last_collection)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # QuPath's Cancel, and Slurm's, clean up as Ctrl-C does
    try:
        app()
    except (MihcError, OSError) as error:
        errors.print(f"Error: {error}", style="red")
        sys.exit(1)
