import pytest

from app.core.clock import now
from app.domain.context.discussion import DiscussionPost, DiscussionThread
from app.domain.records.pulls.repair_rounds import RepairRounds
from app.domain.test_results import ReproductionResult, TestRun
from bots.implement.repair.answers import ConcernAnswer
from bots.implement.repair.concerns import RepairConcern, create_thread_concern, get_command_word
from bots.implement.repair.evaluation import has_conflict_markers, judge_concern

FINDING = RepairConcern(kind="finding", key="F1", label="", path="a.py")
PASSES = ReproductionResult(reproduced=True, reason="")
FAILS = ReproductionResult(
    reproduced=False, reason="", passing=TestRun(command="test", exit_code=1)
)
NEVER_FAILED = ReproductionResult(reproduced=False, reason="")


@pytest.mark.parametrize(
    ("claim", "changed", "rerun", "state", "expected_observation"),
    [
        ("fixed", ["a.py"], PASSES, "verified", "passes now"),
        ("declined", ["a.py"], PASSES, "verified", "passes now"),
        ("fixed", ["a.py"], FAILS, "open", "still fails"),
        ("fixed", ["a.py"], NEVER_FAILED, "changed", ""),
        ("fixed", ["b.py"], None, "changed", "`a.py` itself is unchanged"),
        ("fixed", [], None, "open", "left no change"),
        ("blocked", ["a.py"], None, "open", "could not"),
        (None, ["a.py"], None, "open", "did not answer"),
    ],
)
def test_judge_concern_trusts_claim_only_as_far_as_observed(
    claim, changed, rerun, state, expected_observation
):
    result = judge_concern(
        FINDING, claim and ConcernAnswer(id="C1", outcome=claim, note="Trust me."), changed, rerun
    )
    assert result.state == state
    assert expected_observation in result.observation


@pytest.mark.parametrize(
    ("merged", "ours", "expected"),
    [
        (b"<<<<<<< abc\na\n=======\nb\n>>>>>>> def\n", b"a\n", True),
        (b"a\r\n=======\r\nb\r\n", b"a\r\n", True),
        (b"a\n>>>>>>>", b"a\n", True),
        (b"Heading\n=======\n", b"Heading\n=======\n", False),
        (b"Heading\n=======\na\n=======\nb\n", b"Heading\n=======\n", True),
        (b"a <<<<<<< b\n==========\n>>> 1 + 1\n", b"", False),
    ],
)
def test_has_conflict_markers_ignores_lines_that_a_side_had(merged, ours, expected):
    assert has_conflict_markers(merged, ours, b"") == expected


@pytest.mark.parametrize(
    ("posts", "pointed_at", "expected_bodies"),
    [
        ([("maintainer", "A"), ("outsider", "B"), ("maintainer", "C")], False, ["A", "C"]),
        ([("outsider", "A"), ("maintainer", "B")], False, None),
        (
            [("outsider", "A"), ("outsider", "B"), ("maintainer", "/janitor fix")],
            True,
            ["A", "/janitor fix"],
        ),
    ],
)
def test_thread_concern_includes_only_writer_comments(posts, pointed_at, expected_bodies):
    thread = create_thread(posts, has_trigger=pointed_at)
    concern = create_thread_concern(thread, "", lambda post: post.role == "writer")
    assert (concern and concern.text.split("\n")[1::3]) == expected_bodies


@pytest.mark.parametrize(
    ("text", "expected_word"),
    [
        ("/Janitor  ask why?", "ask"),
        ("@acme-bot, Please rename it.", "please"),
        ("/janitor", ""),
        ("Ask /janitor review", ""),
    ],
)
def test_get_command_word_reads_only_leading_mention(text, expected_word):
    assert get_command_word(text, "acme-bot") == expected_word


def create_thread(posts, *, has_trigger):
    discussion_posts = [
        DiscussionPost(
            kind="review_comment",
            id=index,
            author=author,
            role="writer" if author == "maintainer" else "outsider",
            created_at=now(),
            text=text,
            is_trigger=has_trigger and index == len(posts) - 1,
        )
        for index, (author, text) in enumerate(posts)
    ]
    return DiscussionThread(id=0, path="a.py", line=1, is_resolved=False, posts=discussion_posts)


@pytest.mark.parametrize(
    ("used", "tried", "did_more", "still_open", "reason"),
    [
        (1, ["F1"], False, ["F2"], None),
        (1, ["F1", "F2"], False, ["F2"], None),
        (1, [], True, ["F1"], None),
        (1, ["F1"], True, ["F1"], None),
        (1, ["F1"], False, ["F1", "F2"], "The last round fixed nothing."),
        (2, ["F2"], False, ["F3"], "Repair stops after 2 rounds."),
    ],
)
def test_repair_rounds_stop_at_limit_or_without_progress(used, tried, did_more, still_open, reason):
    assert (
        RepairRounds.model_construct(used=used, tried=tried, did_more=did_more).get_stop_reason(
            2, still_open
        )
        == reason
    )
