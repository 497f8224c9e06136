"""The GraphQL API, for features that REST lacks.

These are whole discussions, thread state, drafts, the merge queue, atomic ref updates
and reactions to reviews.
"""

from collections.abc import Callable
from functools import cache, partial
from importlib.resources import files
from typing import Any

from graphql import GraphQLError, GraphQLSchema, build_schema, graphql

from app.demo.github import protections
from app.demo.github.activity import issues, merges, pulls, pushes, reviews
from app.demo.github.errors import NotSimulatedError
from app.demo.github.payloads import Json
from app.demo.github.routes.graphql_objects import (
    PULL_MUTATION_PERMISSIONS,
    REST_REACTION_NAMES,
    ObjectResolver,
)
from app.demo.github.routes.graphql_results import QueryError, create_missing_node_error
from app.demo.github.routing import ApiCall, RouteTable, StrictRequestBody
from app.demo.github.state.accounts import format_node_id
from app.demo.github.state.records import (
    SimulatedPost,
    SimulatedPull,
    SimulatedReview,
    SimulatedReviewComment,
)

routes = RouteTable()


class GraphQLRequestBody(StrictRequestBody, rename="camel"):
    query: str
    variables: dict[str, Any] | None = None
    operation_name: str | None = None


@cache
def load_schema() -> GraphQLSchema:
    return build_schema(files(__package__).joinpath("schema.graphql").read_text())


@routes.register("POST /graphql", "graphql")
async def execute_query(call: ApiCall) -> Json:
    document = call.parse_body(GraphQLRequestBody)
    result = await graphql(
        load_schema(),
        document.query,
        _RootResolver(call).build_fields(),
        variable_values=document.variables,
        operation_name=document.operation_name,
    )
    return {"data": result.data} | (
        {"errors": [_render_error(error) for error in result.errors]} if result.errors else {}
    )


def _render_error(error: GraphQLError) -> Json:
    if not isinstance(error.original_error, QueryError):
        raise NotSimulatedError(error.message)
    return {"type": error.original_error.error_type, **error.formatted}


class _RootResolver:
    """Resolves the root fields of queries and mutations."""

    def __init__(self, call: ApiCall) -> None:
        self._call = call
        self._objects = ObjectResolver(call)

    def build_fields(self) -> Json:
        return {
            "node": lambda _, **arguments: self._objects.render_node(arguments["id"]),
            "nodes": lambda _, ids: list(map(self._render_node_or_error, ids)),
            "repository": lambda _, owner, name: self._objects.render_repository(f"{owner}/{name}"),
            "addReaction": self._wrap_mutation(self._add_reaction),
            "resolveReviewThread": self._wrap_mutation(self._resolve_thread),
            "markPullRequestReadyForReview": self._wrap_mutation(partial(self._set_draft, False)),
            "convertPullRequestToDraft": self._wrap_mutation(partial(self._set_draft, True)),
            "enqueuePullRequest": self._enqueue_pull,
            "dequeuePullRequest": self._dequeue_pull,
            "updateRefs": self._update_refs,
        }

    def _render_node_or_error(self, node_id: str) -> Json | QueryError:
        """An error in a list becomes a null item, and an entry in `errors`."""
        try:
            return self._objects.render_node(node_id)
        except QueryError as error:
            return error

    def _wrap_mutation(self, change: Callable[[Json], Json]) -> Callable[..., Json]:
        def mutate(_: object, **arguments: Json) -> Json:
            return change(arguments["input"]) | self._record_write(arguments["input"])

        return mutate

    def _add_reaction(self, mutation_input: Json) -> Json:
        post = self._objects.require_post(SimulatedPost, mutation_input["subjectId"])
        self._objects.require_permissions(
            post.repository,
            "pull_requests=write"
            if isinstance(post, SimulatedPull | SimulatedReview | SimulatedReviewComment)
            else "issues=write",
        )
        issues.add_reaction(
            post,
            self._call.actor,
            REST_REACTION_NAMES.get(mutation_input["content"], mutation_input["content"].lower()),
        )
        return {"reaction": {"content": mutation_input["content"]}}

    def _resolve_thread(self, mutation_input: Json) -> Json:
        thread = self._objects.find_thread(mutation_input["threadId"])
        self._objects.require_permissions(thread.comments[0].repository, *PULL_MUTATION_PERMISSIONS)
        reviews.set_resolved(thread, self._call.actor, True)
        return {"thread": self._objects.render_thread(thread)}

    def _set_draft(self, draft: bool, mutation_input: Json) -> Json:
        pull = self._objects.require_post(SimulatedPull, mutation_input["pullRequestId"])
        self._objects.require_permissions(pull.repository, *PULL_MUTATION_PERMISSIONS)
        pulls.set_draft(pull, self._call.actor, draft)
        return {"pullRequest": self._objects.render_pull(pull)}

    async def _enqueue_pull(self, _: object, **arguments: Json) -> Json:
        mutation_input = arguments["input"]
        pull = self._objects.require_post(SimulatedPull, mutation_input["pullRequestId"])
        self._objects.require_permissions(pull.repository, *PULL_MUTATION_PERMISSIONS)
        violations = {
            "The base branch has no merge queue": not protections.has_merge_queue(pull),
            "Pull request is already in the queue": pull.merge_group_ref is not None,
            "Expected head oid does not match the current head": (
                mutation_input.get("expectedHeadOid") not in (None, pull.head_sha)
            ),
            "Pull request is not mergeable": (
                pull.draft
                or pull.state != "open"
                or await pull.repository.git.merge_trees(*pull.base_and_head_shas) is None
            ),
        }
        for reason in (
            *(reason for reason, applies in violations.items() if applies),
            *protections.list_violations(pull),
        ):
            raise QueryError("UNPROCESSABLE", reason)
        await merges.enqueue_pull(pull, self._call.actor)
        return self._record_write(mutation_input)

    async def _dequeue_pull(self, _: object, **arguments: Json) -> Json:
        pull = self._objects.require_post(SimulatedPull, arguments["input"]["id"])
        self._objects.require_permissions(pull.repository, *PULL_MUTATION_PERMISSIONS)
        if pull.merge_group_ref is None:
            raise QueryError("UNPROCESSABLE", "Pull request is not in the queue")
        await pulls.dequeue_pull(pull, self._call.actor, "MANUAL")
        return self._record_write(arguments["input"])

    async def _update_refs(self, _: object, **arguments: Json) -> Json:
        mutation_input = arguments["input"]
        repositories = self._call.site.repositories.values()
        repo = next(
            (
                repo
                for repo in repositories
                if format_node_id("R", repo.id) == mutation_input["repositoryId"]
            ),
            None,
        )
        if repo is None or not self._objects.is_visible(repo):
            raise create_missing_node_error(mutation_input["repositoryId"])
        self._objects.require_permissions(repo, "contents=write")
        if len(mutation_input["refUpdates"]) != 1 or not mutation_input["refUpdates"][0]["force"]:
            raise NotSimulatedError("updateRefs with anything but one forced update")
        [update] = mutation_input["refUpdates"]
        async with repo.refs_lock:
            if update.get("beforeOid") not in (None, repo.git.refs.get(update["name"])):
                raise QueryError(
                    "UNPROCESSABLE", f"{update['name']} is not at {update['beforeOid']}"
                )
            if violation := await pushes.find_violation(
                repo, self._call.token, update["name"], update["afterOid"]
            ):
                raise QueryError("UNPROCESSABLE", violation.reason)
            await pushes.update_ref(repo, self._call.actor, update["name"], update["afterOid"])
        return self._record_write(mutation_input)

    def _record_write(self, mutation_input: Json) -> Json:
        self._call.exchange.wrote = True
        return {"clientMutationId": mutation_input.get("clientMutationId")}
