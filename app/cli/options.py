"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ConfigOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The operator's settings, in YAML or JSON.")
]
RepoOption = Annotated[Path, typer.Option(metavar="PATH", help="The checkout.")]
TestOption = Annotated[
    str | None, typer.Option(metavar="CMD", help="Runs the tests. Default: derived.")
]
SetupOption = Annotated[
    str | None,
    typer.Option(metavar="CMD", help="Installs dependencies; '' for none. Default: derived."),
]
StateDirOption = Annotated[
    Path | None,
    typer.Option(
        metavar="PATH",
        help="The state directory. Default: JANITOR_STATE_DIR, or ~/.local/state/janitor.",
    ),
]
