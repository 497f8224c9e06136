"""Limits the size of a discussion, and selects the part of it that goes in a prompt."""

from collections.abc import Iterator, Sequence
from enum import IntEnum, auto

from app.domain.context.discussion import Discussion, DiscussionPost

MAX_STORED_CHARACTERS = 1_000_000
MAX_STORED_POST_CHARACTERS = 65_536
MAX_EXCERPT_CHARACTERS = 24_000
MAX_EXCERPT_POST_CHARACTERS = 4000
MAX_EXCERPT_JANITOR_POST_CHARACTERS = 1500
POST_LABEL_CHARACTERS = 100  # About what a post's data block adds to its text.
EDGE_POST_COUNT = 3  # The first posts state the problem, and the last ones its current state.


class _Priority(IntEnum):
    TASK = auto()
    EDGE = auto()
    WRITER = auto()
    OTHER = auto()


def limit_stored_size(discussion: Discussion) -> Discussion:
    """Truncate the longest posts until the text fits in MAX_STORED_CHARACTERS."""
    lengths = [len(post.text) for post in discussion.iter_posts()]
    max_characters = MAX_STORED_POST_CHARACTERS
    while sum(min(length, max_characters) for length in lengths) > MAX_STORED_CHARACTERS:
        max_characters //= 2
    return discussion.map_posts(lambda post: post.truncate(max_characters))


def select_excerpt(discussion: Discussion, *, includes_review_state: bool) -> Discussion:
    """Return the posts of `discussion` that matter most, within MAX_EXCERPT_CHARACTERS.

    Without `includes_review_state`, threads and requests for changes are left out.
    """
    ranked_posts = _rank_posts(discussion, includes_review_state=includes_review_state)
    remaining_characters = MAX_EXCERPT_CHARACTERS
    selected: dict[DiscussionPost, DiscussionPost] = {}
    for _, _, post in sorted(ranked_posts, key=lambda ranked: ranked[:2]):
        is_own_comment = post.role == "janitor" and post.kind == "comment"
        truncated = post.truncate(
            MAX_EXCERPT_JANITOR_POST_CHARACTERS if is_own_comment else MAX_EXCERPT_POST_CHARACTERS
        )
        size = len(truncated.text) + POST_LABEL_CHARACTERS
        if size <= remaining_characters:
            selected[post] = truncated
            remaining_characters -= size
    return discussion.map_posts(selected.get)


def _rank_posts(
    discussion: Discussion, *, includes_review_state: bool
) -> Iterator[tuple[_Priority, int, DiscussionPost]]:
    """Yield each post that may go in a prompt, after its sort key."""
    posts = discussion.posts
    if not includes_review_state:
        posts = tuple(post for post in posts if post.review_state != "changes_requested")
    yield from _rank_conversation(posts)

    for issue in discussion.linked_issues:
        for post in issue.posts:
            if post.kind == "body":
                yield _Priority.TASK if issue.is_claimed else _Priority.WRITER, 0, post
        if issue.is_claimed:
            yield from _rank_conversation([post for post in issue.posts if post.kind != "body"])

    for thread in discussion.threads if includes_review_state else ():
        for index, post in enumerate(thread.posts):
            distance = min(index, len(thread.posts) - 1 - index)
            if thread.has_trigger:
                yield _Priority.TASK, distance, post
            elif not thread.is_resolved:
                yield _Priority.WRITER, distance, post


def _rank_conversation(
    posts: Sequence[DiscussionPost],
) -> Iterator[tuple[_Priority, int, DiscussionPost]]:
    for index, post in enumerate(posts):
        distance = min(index, len(posts) - 1 - index)
        if post.is_trigger:
            yield _Priority.TASK, 0, post
        elif distance < EDGE_POST_COUNT:
            yield _Priority.EDGE, distance, post
        elif post.role == "writer":
            yield _Priority.WRITER, distance, post
        elif post.role != "janitor":  # Its older comments report states that no longer hold.
            yield _Priority.OTHER, distance, post
