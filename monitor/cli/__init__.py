"""The `threshold-monitor` command. Imports are lazy, so a command loads only what it uses."""

import gc
import os
import sys
from typing import Annotated

import typer

from monitor import __version__
from monitor.cli import admin, alerts, analyze, chart_review, demo, history, init_check, pack, run
from monitor.cli.output.terminal import complain
from monitor.errors import MonitorError
lazy from monitor.logs import log_failure

# Most of what these import is never used. Others, such as pandas, rely on their imports' effects.
_IMPORT_LAZILY = ("monitor.", "statsmodels.", "scipy.", "numpy.f2py.")

app = typer.Typer(
    help="Learn the risk at which clinicians really treat, and watch it for change.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _module in (demo, analyze, init_check, run, history, pack, chart_review, alerts, admin):
    app.add_typer(_module.app)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"threshold-monitor {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def _is_lazy(importer: str | None, name: str, _: object) -> bool:
    # Alembic needs Mako only to write new migrations.
    return f"{importer}.".startswith(_IMPORT_LAZILY) or name.startswith("mako")


def main() -> None:
    """These settings suit a process of our own, and no other."""
    # The matrices are tiny, so a thread pool costs more than it gives.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing the libraries triggers collections that free nothing and cost a fifth of a run.
    gc.set_threshold(200_000)
    sys.set_lazy_imports_filter(_is_lazy)
    sys.set_lazy_imports("all")
    try:
        run_command()
    finally:
        gc.freeze()  # skips the collection at exit


def run_command() -> None:
    try:
        app()
    except MonitorError as error:
        complain(str(error))
        sys.exit(1)
    except Exception as error:
        # A traceback's messages may quote a patient's row.
        log_failure("command failed", error)
        sys.exit(70)
