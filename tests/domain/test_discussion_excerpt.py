"""The limits on a discussion's size, and the selection of the posts for a prompt."""

from datetime import UTC, datetime
from itertools import count

from app.domain.context.discussion import Discussion, DiscussionPost, DiscussionThread
from app.domain.context.excerpt import limit_stored_size, select_excerpt

POST_IDS = count(1)


def create_post(text, role="outsider", **fields):
    defaults = {"kind": "comment", "created_at": datetime(2027, 1, 1, tzinfo=UTC)}
    return DiscussionPost(id=next(POST_IDS), author=role, role=role, text=text, **defaults | fields)


def create_thread(text, *, is_resolved, **fields):
    post = create_post(text, kind="review_comment", **fields)
    return DiscussionThread(id=post.id, path="a", line=1, is_resolved=is_resolved, posts=(post,))


def list_texts(discussion):
    return [post.text for post in discussion.iter_posts()]


def test_select_excerpt_long_discussion_keeps_both_ends_and_writers():
    posts = [create_post(f"{index} ".ljust(1000, "x")) for index in range(200)]
    posts[100] = create_post("Add a test.", "writer")

    excerpt = select_excerpt(
        Discussion(number=1, kind="issue", posts=posts), includes_review_state=True
    )

    assert {posts[1], posts[100], posts[199]} <= set(excerpt.posts)
    assert sum(map(len, list_texts(excerpt))) <= 24_000


def test_select_excerpt_omits_resolved_thread_unless_it_has_trigger():
    threads = [
        create_thread("Open.", is_resolved=False),
        create_thread("Resolved.", is_resolved=True),
        create_thread("Trigger.", is_resolved=True, is_trigger=True),
    ]

    excerpt = select_excerpt(
        Discussion(number=1, kind="pull", threads=threads), includes_review_state=True
    )

    assert list_texts(excerpt) == ["Open.", "Trigger."]


def test_select_excerpt_without_review_state_keeps_only_conversation():
    discussion = Discussion(
        number=1,
        kind="pull",
        posts=[
            create_post("Rename it.", kind="review", review_state="changes_requested"),
            create_post("Add a test."),
        ],
        threads=[create_thread("Open.", is_resolved=False)],
    )

    assert list_texts(select_excerpt(discussion, includes_review_state=False)) == ["Add a test."]


def test_limit_stored_size_truncates_only_longest_posts():
    posts = [create_post("Short."), *(create_post("x" * 65_000) for _ in range(199))]

    limited = limit_stored_size(Discussion(number=1, kind="issue", posts=posts))

    assert sum(map(len, list_texts(limited))) <= 1_000_000
    assert limited.posts[0] == posts[0]
    assert len(limited.posts[1].text) + limited.posts[1].cut_character_count == 65_000
