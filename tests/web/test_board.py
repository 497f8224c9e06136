import pytest

from app.core.bot import BotRegistry
from app.domain.cases import CaseStage
from app.web.layout import PageLayout
from app.web.pages.board import BOARD_VIEW, BoardColumn, BoardPage
from app.web.rendering import TemplateRenderer
from app.web.routes import NAVIGATION_LINKS


@pytest.mark.parametrize(
    ("stage", "expected_url"),
    [(CaseStage.REVIEW, "/compact?stage=review"), (CaseStage.DONE, "/archive?stage=done")],
)
def test_board_column_with_omitted_cases_links_to_full_list(stage, expected_url):
    layout = PageLayout(
        NAVIGATION_LINKS,
        ["acme/widgets"],
        repo="",
        path="/board",
        alert_count=0,
        version=1,
        registry=BotRegistry([]),
        parameters={},
        get_bot_label=str,
    )
    page = BoardPage(columns=[BoardColumn(stage=stage, total=9, cases=[])])

    html = TemplateRenderer().render(BOARD_VIEW.template, view=page, layout=layout)

    assert f'href="{expected_url}">9 more</a>' in html
