"""The `demo` command."""

import socket
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import Format, Show
from monitor.cli.output.terminal import say, working
from monitor.errors import MonitorError
lazy from monitor.cli.options import opened
lazy from monitor.cli.output.results import print_results
lazy from monitor.cli.run import print_findings
lazy from monitor.daemon import serve
lazy from monitor.demo import hospital, statin
lazy from monitor.pipeline.cycle import run_cycle
lazy from monitor.pipeline.history import stored_results
lazy from monitor.views.model import View

app = typer.Typer()


@app.command()
def demo(
    once: Annotated[bool, typer.Option("--once", help="Stop instead of serving.")] = False,
    folder: Annotated[Path, typer.Option(help="Where its files go.")] = Path(
        "threshold-monitor-demo"
    ),
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to serve on.")] = 9742,
) -> None:
    """Simulate a hospital like the paper's, and monitor it."""
    if not once:
        # Check before replacing any file: an earlier demo may still be serving them.
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError as error:
            raise MonitorError(f"Port {port} is not free: {error.strerror}. Give --port.") from None
    with working("Simulating a warehouse"):
        path = hospital.build(folder, port)
    say("All of this data is simulated.")
    with opened(path, create=True) as (config, store):
        for simulated in hospital.MODELS:
            model, is_papers = config.only(simulated.NAME), simulated is statin
            report = folder / ("report.html" if is_papers else f"report-{model.name}.html")
            with working(f"Monitoring {model.name}"):
                cycle = run_cycle(model, store, datetime.now(UTC))
                stored_results(store, model, datetime.now(UTC)).report(report)
            say(f"\n{model.name}", "bold")
            say(simulated.STORY + "\n")
            if is_papers:
                print_results([hospital.papers_table()], Format.TABLE, None, [Show.COMPARISONS])
                say(statin.PAPERS_FIGURES + "\n")
            print_findings(View(cycle.findings))
            say(f"\nReport:  {report.absolute().as_uri()}")
    if once:
        say(f"Metrics: http://127.0.0.1:{port}/metrics, after `threshold-monitor serve -c {path}`")
        return

    serve(
        path, lambda url: say(f"Pages:   {url}\nMetrics: {url.rstrip('/')}/metrics\nCtrl-C stops.")
    )
