"""Writes to check runs."""

from typing import Annotated, Any, ClassVar, Literal

from app.core.outcome import CheckButton
from app.github.writes.base import (
    BodyText,
    GitHubWrite,
    TitleText,
    WriteContext,
    WriteModel,
    WriteResult,
    create_sanitizing_validator,
)

MAX_ANNOTATIONS = 50  # GitHub's limit for one request.
MAX_BUTTONS = 3

CheckRunConclusion = Literal["success", "failure", "neutral", "cancelled", "action_required"]


class CheckRunAnnotation(WriteModel):
    path: str
    line: int
    level: str
    title: TitleText
    message: Annotated[str, create_sanitizing_validator(60_000, markdown=False)]


class CheckRunState(WriteModel):
    title: TitleText
    summary: BodyText
    running: bool = False
    conclusion: CheckRunConclusion | None = None
    annotations: tuple[CheckRunAnnotation, ...] = ()
    buttons: tuple[CheckButton, ...] = ()

    @property
    def status(self) -> str:
        if self.conclusion:
            return "completed"
        return "in_progress" if self.running else "queued"

    def to_payload(self) -> dict[str, Any]:
        annotations = [
            {
                "path": annotation.path,
                "start_line": annotation.line,
                "end_line": annotation.line,
                "annotation_level": annotation.level,
                "title": annotation.title,
                "message": annotation.message,
            }
            for annotation in self.annotations[:MAX_ANNOTATIONS]
        ]
        actions = [
            {"label": button.label, "description": button.description, "identifier": button.command}
            for button in self.buttons[:MAX_BUTTONS]
        ]
        output = {"title": self.title, "summary": self.summary, "annotations": annotations}
        completion_fields = (
            {"conclusion": self.conclusion, "actions": actions} if self.conclusion else {}
        )
        return {"status": self.status, "output": output, **completion_fields}


class CreateCheckRun(GitHubWrite):
    KIND: ClassVar[str] = "NewCheck"

    has_marker: ClassVar[bool] = True

    name: str
    sha: str
    number: int  # The pull request. A button's webhook omits it if the head is in a fork.
    state: CheckRunState

    def _get_external_id(self, context: WriteContext) -> str:
        return f"{self.number}:{context.marker_id}"

    async def send(self, context: WriteContext) -> WriteResult:
        # By default, GitHub would link to the App's homepage, which may be a private address.
        subject_path = f"pull/{self.number}" if self.number else f"commit/{self.sha}"
        return await context.post(
            "/check-runs",
            name=self.name,
            head_sha=self.sha,
            details_url=f"{context.github.web_url}/{subject_path}",
            external_id=self._get_external_id(context),
            **self.state.to_payload(),
        )

    async def find_previous_result(self, context: WriteContext) -> WriteResult | None:
        external_id = self._get_external_id(context)
        runs = await context.github.list_check_runs(self.sha, check_name=self.name, filter="all")
        for run in runs:
            if run.app_id == context.github.app.id and run.external_id == external_id:
                return WriteResult(id=run.id, html_url=run.html_url)
        return None


class UpdateCheckRun(GitHubWrite):
    KIND: ClassVar[str] = "CheckUpdate"

    id: int
    state: CheckRunState

    async def send(self, context: WriteContext) -> WriteResult:
        return await context.patch(f"/check-runs/{self.id}", **self.state.to_payload())

    async def find_previous_result(self, context: WriteContext) -> WriteResult | None:
        """Detect an earlier attempt.

        GitHub appends annotations, so a retry would duplicate them.
        """
        if (
            self.state.annotations
            and (await context.github.fetch_check_run(self.id)).conclusion == self.state.conclusion
        ):
            return WriteResult(id=self.id)
        return None
