"""A scripted model for real agents: Responses, Chat Completions, Anthropic Messages and Gemini.

# Set JANITOR_MODEL_URL to model.url and JANITOR_MODEL_KEY to model.key.
async with ScriptedModel() as model:
    edit = WriteFiles({"a.py": "x = 1"})
    model.respond_once("# Implement", edit, RunShell("pytest"), {"summary": "Done."})
    model.respond_always("# Review", lambda turn: {"clean": "TODO" not in turn.prompt})
    ...
    turn = await model.wait_for_turn("# Implement")
    assert "1 passed" in turn.outputs[-1]
"""

from app.demo.model.actions import (
    CallTool,
    DropStream,
    Hang,
    RecordedTurn,
    RefusePrompt,
    ReportUsage,
    ReturnHttpStatus,
    RunShell,
    SendCommentary,
    SendJson,
    SendMessage,
    SendStreamError,
    WriteFiles,
)
from app.demo.model.server import ScriptedModel

__all__ = [
    "CallTool",
    "DropStream",
    "Hang",
    "RecordedTurn",
    "RefusePrompt",
    "ReportUsage",
    "ReturnHttpStatus",
    "RunShell",
    "ScriptedModel",
    "SendCommentary",
    "SendJson",
    "SendMessage",
    "SendStreamError",
    "WriteFiles",
]
