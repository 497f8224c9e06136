from sqlmodel import select

from app.agents.session import AgentActivity
from app.jobs.execution.transcript_recorder import (
    MAX_ENTRY_CHARACTERS,
    MAX_OUTPUT_CHARACTERS,
    MAX_TRANSCRIPT_ENTRIES,
    TRUNCATION_SUFFIX,
    TranscriptRecorder,
)
from app.store.tables.jobs import JobRow
from app.store.tables.transcripts import TranscriptRow


async def record_messages(database, *texts, kind="message"):
    """Record `texts`, and return all stored texts."""
    transcript = TranscriptRecorder(
        database, JobRow(id=1), lambda text: text.replace("hunter2hunter2", "[redacted]")
    )
    async with transcript.record_in_background():
        for text in texts:
            transcript.record_activity(AgentActivity(kind=kind, text=text))
    return await database.run(
        lambda db: db.exec(select(TranscriptRow.text).order_by(TranscriptRow.id)).all()
    )


async def test_transcript_over_limit_keeps_latest_nonblank_entries(database):
    await record_messages(database, *map(str, range(MAX_TRANSCRIPT_ENTRIES)))
    texts = await record_messages(database, " ", "last")
    assert (len(texts), texts[0]) == (MAX_TRANSCRIPT_ENTRIES, "1")


async def test_transcript_redacts_before_truncating(database):
    texts = await record_messages(database, "x" * (MAX_ENTRY_CHARACTERS - 7) + "hunter2hunter2")
    assert texts[-1].endswith("x[redact" + TRUNCATION_SUFFIX)


async def test_transcript_output_keeps_both_ends_and_redacts_across_escape_codes(database):
    output = "first hunter2\x1b[31mhunter2\n" + "x" * 100_000 + "\nlast"
    [text] = await record_messages(database, output, kind="output")
    assert text.startswith("first [redacted]\n")
    assert text.endswith("x\nlast")
    assert len(text) < MAX_OUTPUT_CHARACTERS + 50
