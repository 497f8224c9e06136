"""Handles `pause` and `resume`, and frees slots under `max_open_prs`."""

from collections.abc import Callable

from app.core.errors import JanitorError
from app.domain.limits.throttling import ALL_BOTS, AutomaticPulls, BotPauses
from app.jobs.execution.invocation import Invocation
from app.jobs.limits.throttle import FLOOD_ALERT_PREFIX
from app.jobs.queue.command_order import OutdatedCommandError
from app.settings.errors import format_alternatives, format_suggestion, quote_input
from app.text.markdown import format_code

COMMANDS_STILL_RUN_NOTE = "Commands still run."


async def handle_pause(invocation: Invocation) -> None:
    bot = _parse_bot_argument(invocation)
    description = "Every bot" if bot == ALL_BOTS else format_code(bot)
    resume_command = "resume" if bot == ALL_BOTS else f"resume {bot}"
    resume_hint = f"`/janitor {resume_command}` ends the pause."
    sender = format_code(invocation.request.sender.login)
    reason = f"{description} was paused by {sender}. {resume_hint}"
    exempt_bots = await _change_pauses(
        invocation, bot, lambda pauses: pauses.with_paused(bot, reason)
    )
    named_bots = _list_pausable_bots(invocation) if bot == ALL_BOTS else [bot]
    await invocation.preempt_automatic_jobs([key for key in named_bots if key not in exempt_bots])
    message = f"{description} has stopped running automatically in this repository."
    message += _format_exempt_bots(exempt_bots)
    await invocation.reply(f"{message} {COMMANDS_STILL_RUN_NOTE} {resume_hint}")


async def handle_resume(invocation: Invocation) -> None:
    bot = _parse_bot_argument(invocation)
    all_bots = [declared.key for declared in invocation.context.registry.bots]
    exempt_bots = await _change_pauses(
        invocation, bot, lambda pauses: pauses.with_resumed(bot, all_bots)
    )
    await invocation.context.alert_sender.resolve(
        FLOOD_ALERT_PREFIX if bot == ALL_BOTS else f"{FLOOD_ALERT_PREFIX}/{bot}"
    )
    await invocation.wake_waiting_jobs()
    paused_bots = [key for key in _list_operator_paused_bots(invocation) if bot in (key, ALL_BOTS)]
    if paused_bots == ([bot] if bot != ALL_BOTS else _list_pausable_bots(invocation)):
        await invocation.reply(_format_operator_pause(invocation, paused_bots))
    else:
        description = "The bots may run" if bot == ALL_BOTS else f"{format_code(bot)} may run"
        message = (
            f"{description} automatically again, where `auto` is "
            f"on.{_format_exempt_bots(exempt_bots)}"
        )
        await invocation.reply(
            f"{message} {_format_operator_pause(invocation, paused_bots)}".strip()
        )


async def _change_pauses(
    invocation: Invocation, bot: str, change: Callable[[BotPauses], BotPauses]
) -> list[str]:
    """Apply `change`, a command for `bot`. Returns the bots that a newer command exempts."""
    order = invocation.command_order
    async with order.lock():
        if newer := await order.find_newer_command(f"pause {ALL_BOTS}"):
            raise OutdatedCommandError(invocation.request, newer)
        await order.record_as_newest(f"pause {bot}")
        covered_bots = _list_pausable_bots(invocation) if bot == ALL_BOTS else []
        exempt_bots = [
            key for key in covered_bots if await order.find_newer_command(f"pause {key}")
        ]
        all_bots = [declared.key for declared in invocation.context.registry.bots]
        await invocation.context.records.update(
            BotPauses, "", lambda pauses: change(pauses).restore(pauses, exempt_bots, all_bots)
        )
    return exempt_bots


def _format_exempt_bots(exempt_bots: list[str]) -> str:
    return (
        f" A newer command takes precedence for {', '.join(map(format_code, exempt_bots))}."
        if exempt_bots
        else ""
    )


async def release_pull_slot(invocation: Invocation) -> None:
    """A pull request that is closed no longer counts towards `max_open_prs`."""
    number = invocation.subject.number
    automatic_pulls = await invocation.context.records.get(AutomaticPulls) or AutomaticPulls()
    is_counted = number in automatic_pulls.numbers.values()
    if is_counted and (await invocation.get_pull()).state == "closed":
        await invocation.context.records.update(
            AutomaticPulls, "", lambda pulls: pulls.without_pulls([number])
        )
        await invocation.wake_waiting_jobs()


async def format_active_pauses(invocation: Invocation) -> list[str]:
    """Return a Markdown list item for each pause that applies to this repository."""
    reasons = (await invocation.context.records.get(BotPauses) or BotPauses()).reasons
    quiet_hours = invocation.get_quiet_hours_deferral()
    lines = [
        _format_operator_pause(invocation, _list_operator_paused_bots(invocation)),
        *dict.fromkeys(reasons.values()),
        quiet_hours.reason if quiet_hours else "",
    ]
    return [f"- ⏸️ {line}" for line in lines if line]


def _list_pausable_bots(invocation: Invocation) -> list[str]:
    """Return the bots that have an `auto` setting."""
    return [bot.key for bot in invocation.context.registry.bots if bot.settings]


def _parse_bot_argument(invocation: Invocation) -> str:
    """Return the bot that the text's first word names. The remaining text is ignored."""
    name = next(iter(invocation.request.text.lower().split()), "all").strip("`.,:;")
    if name == "all":
        return ALL_BOTS
    if name not in (bots := _list_pausable_bots(invocation)):
        hint = (
            format_suggestion(name, bots).strip()
            or f"Name one of {format_alternatives([*bots, 'all'])}."
        )
        raise JanitorError(f"There is no bot {quote_input(name)}, so nothing has changed.", hint)
    return name


def _list_operator_paused_bots(invocation: Invocation) -> list[str]:
    return [
        key
        for key in _list_pausable_bots(invocation)
        if invocation.context.settings.is_operator_paused(key)
    ]


def _format_operator_pause(invocation: Invocation, paused_bots: list[str]) -> str:
    if not paused_bots:
        return ""
    names = ", ".join(map(format_code, paused_bots))
    if paused_bots == _list_pausable_bots(invocation):
        names = "every bot"
    return (
        f"The operator has paused {names} here, and only the operator can end that. "
        f"{COMMANDS_STILL_RUN_NOTE}"
    )
