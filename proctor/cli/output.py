"""What the commands print. Rich's markup is off, so that users' text is printed as it is."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich import box, progress
from rich.console import Console
from rich.table import Table

from proctor.core.utils.words import counted, money

if TYPE_CHECKING:
    from proctor.api.status import Status
    from proctor.core.progress import OnProgress, Progress
    from proctor.scoring.report import Report

console = Console(markup=False, emoji=False, highlight=False)
_WIDTH_OF_A_LOG = 200


def say(text: object = "") -> None:
    console.print(str(text), soft_wrap=True)


def show_table(header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(title, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    if not console.is_terminal:
        console.width = _WIDTH_OF_A_LOG
    console.print(table)


def show_status(status: "Status") -> None:
    if not any(vars(status.total).values()) and not status.skipped:
        say("Nothing is scored or waiting. Name a policy with `proctor run --policy`, or import results.")
        return
    columns = ("Scored", "Remaining", "Out of retries", "Voids")
    by_task = status.by_task | ({} if len(status.by_task) == 1 else {"all": status.total})
    for title, tallies in (("Task", by_task), ("Policy", status.by_policy)):
        if tallies:
            show_table((title, *columns), ((name, *vars(tally).values()) for name, tally in tallies.items()))
    if status.spend:
        show_table(
            ("Spent by", "Tokens in", "Tokens out", "Cost"),
            (
                (name, f"{s.input_tokens:,}", f"{s.output_tokens:,}", money(s.cost))
                for name, s in status.spend.items()
            ),
        )
    for scene, reason in status.skipped.items():
        say(f"Skipped scene {scene}: {reason}")
    if status.dropped:
        say(f"Dropped, as unlikely to lead by the gap: {', '.join(status.dropped)}.")
    if status.total.out_of_retries:
        say("To run what is out of retries again, use `proctor amend STUDY --retry-trial all --reason TEXT`.")
    if status.cut_after_a_look:
        say(
            f"Attempts withdrawn or skipped once results could be read: {status.cut_after_a_look}. "
            "A conclusion must hold however those would have ended."
        )
    if status.complete:
        saved = f" Stopping early saved {counted(status.saved, 'attempt')}." if status.saved else ""
        say(f"The study is complete.{saved}")
    elif status.total.remaining and status.may_stop_early:
        say(f"Attempts left: at most {status.total.remaining}. It stops as soon as the answer is clear.")
    elif status.total.remaining:
        say(f"Attempts left: {status.total.remaining}.")
    elif status.blind and status.total.scored:
        say("Every attempt is judged. Run the study again and press Finish, the last chance to undo.")
    else:
        say("Nothing has been scored yet.")
    if status.blind:
        say("It is blind, so policies stay hidden until it is complete.")


def show_report(report: "Report") -> None:
    from proctor.scoring.report.writer import table_to_show

    show_table(*table_to_show(report.headline))
    for conclusion in report.headline.conclusions:
        say(conclusion)
    say(f"\nReport: {report.index.resolve()}")


@contextmanager
def progress_bar(unit: str = "attempts", *, terminal_only: bool = False) -> Iterator["OnProgress"]:
    """Yields the callback that moves the bar. A log gets a line at each tenth, unless `terminal_only`."""
    bar = progress.Progress(
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        f"{unit},",
        progress.TimeRemainingColumn(),
        "left",
        console=console,
        speed_estimate_period=3600,  # An attempt on an arm outlasts the default window of 30 s.
        refresh_per_second=2,
        transient=True,
        disable=terminal_only and not console.is_terminal,
    )
    task = bar.add_task("", total=None)

    def show(now: "Progress") -> None:
        if now.notice:
            say(now.notice)
        bar.update(task, completed=now.done, total=now.total or None)
        is_a_tenth = now.done and now.done % max(1, now.total // 10) == 0
        if is_a_tenth and not console.is_terminal and not now.notice and not terminal_only:
            left_s = bar.tasks[0].time_remaining
            count = f"{now.done}/{now.total} {unit}" if now.total else f"{unit.capitalize()}: {now.done}"
            say(count + (f", {left_s / 60:.1f} min left" if left_s else ""))

    with bar:
        yield show
