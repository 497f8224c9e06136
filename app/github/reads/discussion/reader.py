"""Reads a request's discussion in at most two API calls, however long the discussion is.

The first call reads the subject, the issues that its description links, and the collaborators. The
second reads what only the first can name: issues that comments link, the earlier text of edited
posts, and the permissions of authors who are not among the first page of collaborators. If there is
none of that, it reads a failed job's log.
"""

import asyncio
from collections.abc import Collection, Iterable, Iterator
from typing import Literal

from app.core.requests import Actor, JobRequest
from app.domain.context.discussion import (
    Discussion,
    DiscussionPost,
    DiscussionThread,
    LinkedIssue,
)
from app.domain.context.excerpt import limit_stored_size
from app.github.errors import GitHubRefusedError
from app.github.reads.discussion.checks import list_failed_checks
from app.github.reads.discussion.posts import Node, PostConverter
from app.github.reads.discussion.query import PAGE_SIZE, DiscussionQuery, merge_first_and_last_pages
from app.github.reads.repository import RepositoryApi
from app.github.reads.threads import parse_actor
from app.text.formatting import format_count, format_list
from app.text.issue_references import IssueReference, parse_closing_references, parse_references
from app.text.own_posts import is_status_comment

MAX_LINKED_ISSUES = 8
MAX_PERMISSION_LOOKUPS = 300
MAX_REST_PERMISSION_LOOKUPS = 100


class DiscussionReader:
    def __init__(
        self, github: RepositoryApi, request: JobRequest, *, allowed_bots: Collection[str] = ()
    ) -> None:
        assert request.subject, "Only a request on an issue or pull request has a discussion."
        self._github = github
        self._request = request
        self._subject = request.subject
        self._repository_name = github.repository.full_name.lower()
        self._converter = PostConverter(request, github.app.login, allowed_bots)
        self._omissions: list[str] = []
        self._link_aliases: dict[IssueReference, str] = {}
        self._skipped_links: set[IssueReference] = set()
        self._claimed_references: list[IssueReference] = []
        if self._subject.kind == "pull":
            self._claimed_references = [
                IssueReference(self._repository_name, number)
                for number in parse_closing_references(self._subject.body, self._repository_name)
            ]

    async def read_discussion(self, *, includes_checks: bool = True) -> Discussion:
        response = await self._send_query(self._build_first_query(includes_checks=includes_checks))
        subject_node = _get_item(response, "subject")
        if subject_node is None:
            return Discussion(
                number=self._subject.number,
                kind=self._subject.kind,
                omissions=("GitHub did not return the discussion, so there may be comments.",),
            )
        collaborators = (response["collaborators"] or {}).get("page")
        self._converter.add_collaborators([collaborators])
        if collaborators is None:
            await self._look_up_each_author(response)

        # Parsing up to some megabytes of Markdown would block the event loop.
        second_query = await asyncio.to_thread(self._build_second_query, response, collaborators)
        if second_query:
            second_response = await self._send_query(second_query)
            self._converter.add_collaborators((second_response.get("collaborators") or {}).values())
            self._converter.add_revisions(second_response.get("revisions") or ())
            response |= second_response

        commit = (response.get("checks") or {}).get("object")
        checks, check_omissions = await list_failed_checks(
            self._github, commit, may_fetch_log=not second_query
        )
        self._omissions += check_omissions
        discussion = await asyncio.to_thread(self._convert_response, response, subject_node)
        return discussion.replace(failed_checks=checks)

    async def _send_query(self, query: DiscussionQuery) -> Node:
        try:
            return await query.send()
        except GitHubRefusedError:  # The job can run without its discussion, and is told so.
            return {}

    def _build_first_query(self, *, includes_checks: bool) -> DiscussionQuery:
        subject = self._subject
        query = DiscussionQuery(self._github)
        query.add_subject(subject.number)
        query.add_collaborator_page()
        if includes_checks and subject.head_sha:
            query.add_checks(subject.head_sha)
        self._add_links(query, self._claimed_references)
        for text in (self._request.text, subject.title, subject.body):
            self._add_links(query, self._parse_references(text))
        return query

    async def _look_up_each_author(self, response: Node) -> None:
        """GitHub does not document which tokens may list collaborators through GraphQL."""
        authors = self._list_unconfirmed_authors(response)[:MAX_REST_PERMISSION_LOOKUPS]
        self._converter.writers |= await self._github.filter_writers(authors)

    def _list_unconfirmed_authors(self, response: Node) -> list[Actor]:
        posts = [response["subject"]["item"], *self._list_visible_posts(response)]
        authors = (
            parse_actor(post["author"])
            for post in posts
            if post["author"] and self._converter.get_role(post) == "outsider"
        )
        return list(dict.fromkeys([self._request.sender, *authors]))

    def _list_visible_posts(self, response: Node) -> list[Node]:
        posts = list(_iter_posts(response["subject"]["item"]))
        for alias in self._link_aliases.values():
            if issue_node := _get_item(response, alias):
                posts += [issue_node, *_iter_posts(issue_node)]
        return list(filter(self._converter.is_visible_at_trigger, posts))

    def _build_second_query(self, response: Node, collaborators: Node | None) -> DiscussionQuery:
        converter = self._converter
        posts = self._list_visible_posts(response)
        query = DiscussionQuery(self._github)
        edited_ids = [post["id"] for post in posts if converter.needs_earlier_revision(post)]
        query.add_revisions(edited_ids[:PAGE_SIZE])
        if collaborators and collaborators["totalCount"] > len(collaborators["edges"]):
            authors = self._list_unconfirmed_authors(response)[:MAX_PERMISSION_LOOKUPS]
            query.add_collaborators(author.login for author in authors if not author.is_bot)
        subject_node = response["subject"]["item"]
        subject_posts = list(filter(converter.is_visible_at_trigger, _iter_posts(subject_node)))
        for role in ("writer", "outsider"):
            for post in subject_posts:
                if converter.get_role(post) == role and not converter.needs_earlier_revision(post):
                    self._add_links(query, self._parse_references(post["body"]))
        return query

    def _parse_references(self, text: str) -> list[IssueReference]:
        return parse_references(text, self._github.web_url)

    def _add_links(self, query: DiscussionQuery, references: Iterable[IssueReference]) -> None:
        """The links in a linked issue are not followed, so a cycle of links ends."""
        own_reference = IssueReference(self._repository_name, self._subject.number)
        for reference in references:
            if reference == own_reference or reference in self._link_aliases:
                continue
            if len(self._link_aliases) == MAX_LINKED_ISSUES:
                self._skipped_links.add(reference)
                continue
            alias = f"link{len(self._link_aliases)}"
            self._link_aliases[reference] = alias
            query.add_link(alias, reference)

    def _convert_response(self, response: Node, subject_node: Node) -> Discussion:
        name = f"#{self._subject.number}"
        posts = [
            *self._convert_conversation(subject_node, "Comments", name),
            *self._convert_conversation(subject_node, "Reviews", name),
        ]
        threads = self._convert_threads(subject_node)
        linked_issues = self._convert_links(response)
        if edited_count := len(self._converter.unrestorable_ids):
            self._omissions.append(
                f"Left out because of an edit since this job was requested: "
                f"{format_count(edited_count, 'post')}."
            )
        discussion = Discussion(
            number=self._subject.number,
            kind=self._subject.kind,
            author=parse_actor(subject_node["author"]).login,
            author_role=self._converter.get_role(subject_node),
            posts=tuple(sorted(posts, key=lambda post: post.created_at)),
            threads=threads,
            linked_issues=linked_issues,
            omissions=tuple(self._omissions),
        )
        return limit_stored_size(discussion)

    def _convert_conversation(
        self, parent: Node, alias: Literal["Comments", "Reviews"], name: str
    ) -> tuple[DiscussionPost, ...]:
        nodes = self._merge_pages(parent, alias, name)
        if alias == "Reviews":
            nodes = self._converter.mark_superseded_reviews(nodes)
        return self._converter.convert_posts(
            node for node in nodes if not self._converter.is_unlisted_bot(node)
        )

    def _convert_threads(self, subject_node: Node) -> tuple[DiscussionThread, ...]:
        threads = []
        for node in self._merge_pages(subject_node, "Threads", f"#{self._subject.number}"):
            comments = self._merge_pages(node, "Comments", "one review thread")
            visible_comments = list(filter(self._converter.is_visible_at_trigger, comments))
            # Another bot's thread matters once a person has replied in it.
            if all(map(self._converter.is_unlisted_bot, visible_comments)):
                continue
            if posts := self._converter.convert_posts(visible_comments):
                thread = DiscussionThread(
                    id=int(comments[0]["fullDatabaseId"]),
                    path=node["path"],
                    line=node["line"],
                    is_resolved=node["isResolved"],
                    posts=posts,
                )
                threads.append(thread)
        return tuple(threads)

    def _convert_links(self, response: Node) -> tuple[LinkedIssue, ...]:
        issues = []
        unreadable_names = []
        for reference, alias in self._link_aliases.items():
            name = reference.format_relative_to(self._repository_name)
            node = _get_item(response, alias)
            if node is None or not self._may_disclose(node["repository"]):
                unreadable_names.append(name)
            elif self._converter.is_visible_at_trigger(node):
                comments = [
                    post
                    for post in self._convert_conversation(node, "Comments", name)
                    if not (post.role == "janitor" and is_status_comment(post.text))
                ]
                issue = LinkedIssue(
                    reference=name,
                    kind="pull" if node["__typename"] == "PullRequest" else "issue",
                    state=_get_state(node),
                    is_claimed=reference in self._claimed_references,
                    posts=(*self._converter.convert_posts([node]), *comments),
                )
                issues.append(issue)
        if unreadable_names:
            self._omissions.append(
                "Linked, but missing or in another private repository: "
                f"{format_list(unreadable_names, MAX_LINKED_ISSUES)}."
            )
        if self._skipped_links:
            self._omissions.append(
                f"Only {MAX_LINKED_ISSUES} links were followed, "
                f"and {len(self._skipped_links):,} more were not."
            )
        return tuple(issues)

    def _may_disclose(self, repository: Node) -> bool:
        """Another private repository may have fewer readers, even if this one is private too."""
        is_own_repository = repository["nameWithOwner"].lower() == self._repository_name
        return is_own_repository or not repository["isPrivate"]

    def _merge_pages(self, parent: Node, alias: str, name: str) -> list[Node]:
        nodes, unread_count = merge_first_and_last_pages(parent, alias)
        if unread_count:
            self._omissions.append(
                f"Of the {len(nodes) + unread_count:,} {alias.lower()} of {name}, "
                f"{unread_count:,} in the middle were not read."
            )
        return nodes


def _get_item(response: Node, alias: str) -> Node | None:
    item: Node | None = (response.get(alias) or {}).get("item")
    return item


def _iter_posts(issue_node: Node) -> Iterator[Node]:
    yield from merge_first_and_last_pages(issue_node, "Comments")[0]
    yield from merge_first_and_last_pages(issue_node, "Reviews")[0]
    for thread_node in merge_first_and_last_pages(issue_node, "Threads")[0]:
        yield from merge_first_and_last_pages(thread_node, "Comments")[0]


def _get_state(issue_node: Node) -> Literal["open", "closed", "merged"]:
    if issue_node.get("merged"):
        return "merged"
    return "closed" if issue_node["closed"] else "open"
