"""Commands that look at the source and store nothing: `init`, `check` and `review`."""

import typer

app = typer.Typer()
