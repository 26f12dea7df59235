"""A progress bar on standard error, for runs that turn out to be long."""

import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_SECONDS = 2.0


class ProgressBar:
    """Shows nothing unless standard error is a terminal and Rich is installed."""

    def __init__(self, entry: str, blocks: int) -> None:
        self.entry = entry
        self.blocks = blocks
        self.done = 0
        self.wanted = sys.stderr is not None and sys.stderr.isatty()
        self.started = time.monotonic()
        self.bar: Progress | None = None

    def advance(self, blocks: int = 0) -> None:
        self.done += blocks
        if self.wanted and time.monotonic() - self.started >= _QUIET_SECONDS:
            self.wanted = False
            with suppress(ImportError):
                self._show()
        if self.bar:
            self.bar.update(self.bar.task_ids[0], completed=self.done)

    def close(self) -> None:
        if self.bar:
            self.bar.stop()

    def _show(self) -> None:
        from rich import progress
        from rich.console import Console

        self.bar = progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("Simulating {task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TextColumn("blocks"),
            progress.TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        self.bar.add_task(self.entry, total=self.blocks)
        self.bar.start()
