"""The scripted model's default response to each prompt of the interactive demo."""

import asyncio
import json
import re
import shlex

from app.demo.activity.tasks import (
    EMPTY_CART_TITLE,
    SCRIPTED_MODEL_NOTICE,
    UNPADDED_CENTS,
    CurrencyFeature,
    get_task,
)
from app.demo.model import RecordedTurn, RunShell, ScriptedModel, SendMessage, WriteFiles
from app.demo.model.actions import ScriptAction
from app.demo.scenarios import refactoring
from app.demo.scenarios.pipeline_script import EMPTY_CART_TEST
from app.demo.scenarios.sample_project import CART_SOURCE

RESPONSE_DELAY_SECONDS = 2  # Long enough for each stage of a case to be visible on the dashboard.
UNSUPPORTED_MESSAGE = f"{SCRIPTED_MODEL_NOTICE}, and cannot do this. A real model would."
# The first command that is offered and has one of its words in a message is started.
COMMAND_KEYWORDS = {
    "reproduce": "reproduce|failing test",
    "refactor": "refactor|tidy|clean up",
    "fix": "fix|address|change|rename",
    "review": "review|look",
    "implement": "implement|fix|add|resolve",
}
READ_CART = RunShell("cat cart.py")


def register_default_responses(model: ScriptedModel) -> None:
    blocked_scan = {"candidates": [], "examined": [], "blocked": UNSUPPORTED_MESSAGE}
    answers: dict[str, ScriptAction] = {
        "# Triage": (READ_CART, _triage_case),
        "# Rule on the case": _triage_case,
        "# Resolve the issue": _resolve_issue,
        "# Make the fix provable": {"outcome": "blocked", "description": UNSUPPORTED_MESSAGE},
        "# Investigate a change": _investigate_change,
        "# Verify findings": _verify_findings,
        "# Fix the pull request": _fix_pull,
        "# Resolve the conflicts": {"outcome": "blocked", "summary": UNSUPPORTED_MESSAGE},
        "# Repair the tests": {"summary": UNSUPPORTED_MESSAGE},
        "# Repair the red branch": {"outcome": "blocked", "cause": UNSUPPORTED_MESSAGE},
        "# Plan a refactor": (READ_CART, _plan_refactor),
        "# Plan the work": {"decision": "blocked", "purpose": UNSUPPORTED_MESSAGE},
        "# Improve the plan": {"material": False},
        "# Implement the plan": (
            WriteFiles({"cart.py": refactoring.REFACTORED_CART}),
            refactoring.IMPLEMENT_RESPONSE,
        ),
        "# Review the change": {
            "summary": f"{SCRIPTED_MODEL_NOTICE}, and corrects nothing.",
            "material": False,
        },
        "# Find serious defects": {"findings": [], "blocked": UNSUPPORTED_MESSAGE},
        "# Scan for bugs": (READ_CART, _scan_for_bugs),
        "# Scan for features": blocked_scan,
        "# Scan for removals": blocked_scan,
        "# Compare with the existing issues": _find_duplicates,
        "# Size the release": {
            "bump": "patch",
            "reason": f"{SCRIPTED_MODEL_NOTICE}, and calls every release a patch.",
        },
        "# Write the digest": _write_digest,
        "# Answer the question": {
            "answer": (
                f"{SCRIPTED_MODEL_NOTICE}, and cannot read your question. "
                "A real one reads the code."
            )
        },
        "# Respond to the maintainer": _respond_to_mention,
        "# Answer in the thread": _answer_in_thread,
        "# Answer from the record": _answer_from_record,
    }
    for heading, answer in answers.items():
        model.respond_always(heading, _delay_response, answer)


async def _delay_response(_: RecordedTurn) -> None:
    await asyncio.sleep(RESPONSE_DELAY_SECONDS)


def _find_untrusted_blocks(turn: RecordedTurn, label: str) -> list[str]:
    """Return the content of the prompt's `<untrusted>` blocks that match the regex `label`."""
    return re.findall(rf'(?s)<untrusted label="(?:{label})">\n(.*?)\n</untrusted>', turn.prompt)


def _to_file_list(files: dict[str, str]) -> list[dict[str, str]]:
    return [{"path": path, "content": content} for path, content in files.items()]


def _triage_case(turn: RecordedTurn) -> ScriptAction:
    task = get_task(_find_untrusted_blocks(turn, "issue|pull")[-1])
    reasons = [{"text": "The project is a small shopping cart.", "paths": ["cart.py"]}]
    verdict = "admit" if task.edits else "decline"
    return {
        "verdict": verdict,
        "category": task.category,
        "summary": task.decision_summary,
        "reasons": reasons,
    }


def _resolve_issue(turn: RecordedTurn) -> ScriptAction:
    task = get_task(_find_untrusted_blocks(turn, "issue")[-1])
    if not task.edits:
        return {"outcome": "blocked", "description": UNSUPPORTED_MESSAGE}
    return *task.edits, task.solution


def _investigate_change(turn: RecordedTurn) -> ScriptAction:
    files = _find_untrusted_blocks(turn, "files")[-1].splitlines()
    # The ID and location of each earlier concern.
    concerns = re.findall(r"(?ms)^### ([FCR]\d+)$.*?>\n(\S*)", turn.prompt)

    def report_findings(turn: RecordedTurn) -> ScriptAction:
        defective_currencies = [
            CurrencyFeature(code.upper())
            for code in re.findall(r"(?m)^money_(\w+)\.py$", turn.outputs[-1])
        ]
        resolved = {"state": "resolved", "reason": "The cents are padded now."}
        unresolved = {
            "state": "open",
            "reason": f"{SCRIPTED_MODEL_NOTICE}, and cannot confirm a fix.",
        }
        earlier = []
        for concern_id, location in concerns:
            is_fixed = location.startswith("money_") and not defective_currencies
            earlier.append({"id": concern_id} | (resolved if is_fixed else unresolved))
        return {
            "files": files,
            "findings": [] if concerns else list(map(_build_padding_finding, defective_currencies)),
            "earlier": earlier,
        }

    search = RunShell(shlex.join(["grep", "-lsF", UNPADDED_CENTS, "--", *files, "/dev/null"]))
    return (
        SendMessage(
            f"{SCRIPTED_MODEL_NOTICE}. "
            "The only defect that it can find is a price without its zero."
        ),
        search,
        report_findings,
    )


def _build_padding_finding(currency: CurrencyFeature) -> dict[str, object]:
    return {
        "severity": "P1",
        "title": currency.bug_title,
        "body": "Cents below ten lose their leading zero.",
        "path": currency.path,
        "line": 2,
        "suggestion": currency.build_module()[currency.path].splitlines()[1],
        "reproduction": _to_file_list(currency.test_files),
    }


def _verify_findings(turn: RecordedTurn) -> ScriptAction:
    confirmed = {"verdict": "confirmed", "reason": "The format has no width."}
    confirmed_fully = confirmed | {"suggestion_is_right": True, "reproduction_is_right": True}
    return {
        "judgements": [
            confirmed_fully | {"number": number}
            for number, _ in enumerate(_find_untrusted_blocks(turn, "claim"), 1)
        ]
    }


def _fix_pull(turn: RecordedTurn) -> ScriptAction:
    edits = []
    answers = []
    for name, code in re.findall(
        r'(?m)^### (\w+): .*\n+(?:<untrusted label="money_(\w+)\.py)?', turn.prompt
    ):
        if code:
            currency = CurrencyFeature(code.upper())
            edits.append(WriteFiles(currency.build_module() | currency.test_files))
            answers.append(
                {"id": name, "outcome": "fixed", "note": "Cents below ten now keep their zero."}
            )
        else:
            answers.append({"id": name, "outcome": "blocked", "note": UNSUPPORTED_MESSAGE})
    return *edits, {"answers": answers, "title": "fix: pad the cents" if edits else ""}


def _plan_refactor(turn: RecordedTurn) -> ScriptAction:
    is_original_cart = turn.outputs[-1].strip() == CART_SOURCE.strip()
    if is_original_cart and not _find_untrusted_blocks(turn, "pull|guidance"):
        return refactoring.PLAN_RESPONSE
    purpose = (
        f"{SCRIPTED_MODEL_NOTICE}. It knows one refactor, of the original `cart.py`, "
        "asked for on an issue with no guidance."
    )
    return {"decision": "nothing", "purpose": purpose}


def _scan_for_bugs(turn: RecordedTurn) -> ScriptAction:
    bug = {
        "title": EMPTY_CART_TITLE,
        "files": ["cart.py"],
        "severity": "P2",
        "expected": "`total([])` is 0.",
        "actual": "It is 495.",
        "root_cause": "`shipping` charges for anything under 50.00, even nothing.",
        "reproduction": _to_file_list(EMPTY_CART_TEST),
    }
    candidates = [] if "not items" in turn.outputs[-1] else [bug]
    message = SendMessage(f"{SCRIPTED_MODEL_NOTICE}, and knows of one bug.")
    return message, {"candidates": candidates, "examined": ["cart.py"]}


def _find_duplicates(turn: RecordedTurn) -> ScriptAction:
    duplicate_numbers = [
        int(number)
        for number in re.findall(rf"(?m)^#(\d+) \(.*?\) {re.escape(EMPTY_CART_TITLE)}", turn.prompt)
    ]
    decision = {
        "candidate": 1,
        "verdict": "duplicate" if duplicate_numbers else "new",
        "issues": duplicate_numbers[:1],
    }
    return {
        "rulings": [decision | {"reason": f"{SCRIPTED_MODEL_NOTICE}, and compares only titles."}]
    }


def _write_digest(turn: RecordedTurn) -> ScriptAction:
    merged = re.findall(r'<untrusted label="pull request (\d+)">\n(.+)', turn.prompt)
    return {"entries": [{"text": title, "pulls": [int(number)]} for number, title in merged]}


def _respond_to_mention(turn: RecordedTurn) -> ScriptAction:
    message = _find_untrusted_blocks(turn, "message")[-1].lower()
    offered_commands = re.findall(r"(?m)^- `(\w+)`: ", turn.prompt)
    for command, keywords in COMMAND_KEYWORDS.items():
        match = re.search(rf"\b(?:{keywords})\b", message)
        if match and command in offered_commands:
            reply = f"{SCRIPTED_MODEL_NOTICE}, and chose this because you wrote “{match[0]}”."
            return {"reply": reply, "command": command}
    return {
        "reply": (
            f"{SCRIPTED_MODEL_NOTICE}, and cannot read your message. A real one answers from the "
            "code. This one starts work if you ask it to fix, implement, review, reproduce or "
            "refactor something."
        )
    }


def _answer_in_thread(turn: RecordedTurn) -> ScriptAction:
    message = _find_untrusted_blocks(turn, "reply")[-1].lower()
    if re.search(r"\bfix\b", message) and "- `fix`: " in turn.prompt:
        reply = f"{SCRIPTED_MODEL_NOTICE}, and chose this because you wrote “fix”."
        return {"action": "fix", "reply": reply}
    return {
        "action": "explain",
        "reply": (
            f"{SCRIPTED_MODEL_NOTICE}, so it repeats its finding whatever you write: the format "
            "has no width, so cents below ten lose their zero. `/janitor dismiss REASON` closes it."
        ),
    }


def _answer_from_record(turn: RecordedTurn) -> ScriptAction:
    record = dict(
        line.split(": ", 1)
        for line in _find_untrusted_blocks(turn, "record")[0].split("\n")
        if ": " in line
    )
    stages = ", ".join(
        f"{stage} {count}" for stage, count in json.loads(record["cases_by_stage"]).items()
    )
    answer = (
        f"{SCRIPTED_MODEL_NOTICE}, so whatever you ask, it reads out the record. "
        f"Cases by stage: {stages or 'none'}. "
        "If your question has the word “pause”, it offers that."
    )
    mentions_pause = "pause" in _find_untrusted_blocks(turn, "question")[-1].lower()
    return {
        "answer": answer,
        "pause": {"bot": "all", "reason": "You spoke of a pause."} if mentions_pause else None,
    }
