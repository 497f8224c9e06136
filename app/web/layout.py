"""The data of the layout that all pages share: the navigation and the repository picker."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import urlencode

from app.core.bot import Bot, BotRegistry
from app.domain.cases import HUMAN_OWNER
from app.domain.states.pipeline_order import HUMAN_OWNER_TITLE_BOT
from app.web.pages.alerts import count_alerts
from app.web.views.github_status import GitHubNotice, list_github_notices
from app.web.views.view import ViewContext


@dataclass(frozen=True)
class NavigationLink:
    label: str
    path: str
    icon: str  # The ID of a symbol in static/icons.svg.
    hint: str = ""  # The plain meaning of a themed `label`.
    filters: tuple[str, ...] = ()  # The parameters that a search or a change of repository keeps.


@dataclass(frozen=True)
class PageLayout:
    links: Sequence[NavigationLink]
    repositories: Sequence[str]
    repo: str  # The full name of the selected repository, or empty for all.
    path: str
    alert_count: int
    version: int  # The database version at which the page was read.
    registry: BotRegistry
    parameters: Mapping[str, str]
    get_bot_label: Callable[[str], str]  # From a bot's key to a name such as "Forensics · review".
    github_notices: Sequence[GitHubNotice] = ()

    @classmethod
    def from_context(
        cls, context: ViewContext, links: Sequence[NavigationLink], path: str, version: int
    ) -> PageLayout:
        names = [state.repository.full_name for state in context.repositories.values()]
        selected = context.selected_repository
        selected_name = selected.repository.full_name if selected else ""
        return cls(
            links=links,
            repositories=names,
            repo=selected_name,
            path=path,
            alert_count=count_alerts(context),
            version=version,
            registry=context.registry,
            parameters=context.parameters,
            get_bot_label=context.get_bot_display_name,
            github_notices=list_github_notices(context),
        )

    def get_overview_bot(self, key: str) -> Bot | None:
        """Return the bot whose hint and illustration the overview shows for the owner `key`."""
        return self.registry.find_bot(HUMAN_OWNER_TITLE_BOT if key == HUMAN_OWNER else key)

    @property
    def current_link(self) -> NavigationLink | None:
        return next((link for link in self.links if link.path == self.path), None)

    @property
    def filters(self) -> dict[str, str]:
        """The current page's filter parameters that are set."""
        names = self.current_link.filters if self.current_link else ()
        return {name: self.parameters[name] for name in names if name in self.parameters}

    def build_url(self, path: str = "", **parameters: object) -> str:
        """Link to `path`, or to the current page, keeping the selected repository."""
        parameters = {"repo": self.repo, **parameters}
        query = urlencode({name: value for name, value in parameters.items() if value}, safe="/")
        return f"{path or self.path}?{query}".removesuffix("?")

    @property
    def picker_path(self) -> str:
        """The picker's target. A case or job page has no equivalent in another repository."""
        return (self.current_link or self.links[0]).path
