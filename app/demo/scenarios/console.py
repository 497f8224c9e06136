"""Prints the demo's progress and Janitor's posts to the terminal."""

import re
from collections.abc import Callable

from rich.console import Console, RenderableType
from rich.markdown import Markdown
from rich.padding import Padding
from rich.panel import Panel
from rich.rule import Rule
from rich.text import Text

from app.core.errors import JanitorError
from app.demo.service_process import ServiceProcess

MAX_WIDTH_COLUMNS = 110
STEP_TIMEOUT_SECONDS = 180  # Long, because the machine may be under heavy load.


class DemoConsole:
    """Buffers output until `stop_buffering`, so that concurrent scenarios do not interleave."""

    def __init__(self) -> None:
        self._console = Console(highlight=False)
        self._console.width = min(self._console.width, MAX_WIDTH_COLUMNS)
        self._buffer: list[RenderableType] | None = []

    def stop_buffering(self) -> None:
        buffered = self._buffer or []
        self._buffer = None
        for renderable in buffered:
            self._print(renderable)

    def print_heading(self, title: str) -> None:
        self._print("")
        self._print(Rule(Text(title, style="bold"), align="left"))

    def print_action(self, actor: str, description: str) -> None:
        self._print(
            Text.assemble(
                (f"{actor:>11}  ", "bold magenta" if actor == "janitor" else "bold cyan"),
                description,
            )
        )

    def print_note(self, text: str) -> None:
        self._print(Text(f"\n{text}", style="dim"))

    def print_post(self, title: str, body: str) -> None:
        """Print `body` as GitHub first shows it, with `<details>` collapsed."""
        visible_body = re.sub(
            r"(?s)<details>\s*<summary>(.*?)</summary>.*?</details>", r"▸ \1", body
        )
        visible_body = re.sub(r"<!--.*?-->|</?sub>", "", visible_body).replace("<br>", "  \n")
        panel = Panel(
            Markdown(visible_body), title=Text(title), title_align="left", border_style="dim"
        )
        self._print(Padding(panel, (0, 0, 0, 13)))

    def _print(self, renderable: RenderableType) -> None:
        if self._buffer is None:
            self._console.print(renderable)
        else:
            self._buffer.append(renderable)


async def wait_for_step[T](
    service: ServiceProcess, expectation: str, condition: Callable[[], T | None]
) -> T:
    """Return the first truthy result of `condition`, or fail the demo on a timeout."""
    try:
        return await service.github.wait_until(condition, STEP_TIMEOUT_SECONDS)
    except TimeoutError as error:
        raise JanitorError(
            f"The demo expected {expectation}.",
            f"The service's log ends: {service.log.read_text()[-1500:]}",
        ) from error
