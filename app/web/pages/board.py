"""The Board and Compact pages: cases in columns by stage, and as a searchable list."""

from app.core.model import Model
from app.domain.cases import CaseStage
from app.store.queries.dashboard.cases import count_cases_by_stage
from app.web.views.case_summary import (
    OPEN_CASE_STAGES,
    CaseSummary,
    list_case_summaries,
    search_cases,
)
from app.web.views.view import View, ViewContext

MAX_CASES_PER_COLUMN = 8


class BoardColumn(Model):
    stage: CaseStage
    total: int
    cases: list[CaseSummary]  # The cases that entered the stage most recently.


class BoardPage(Model):
    columns: list[BoardColumn]


def read_board_page(context: ViewContext) -> BoardPage:
    counts = count_cases_by_stage(context.db, context.scope)
    columns = []
    for stage in (*OPEN_CASE_STAGES, CaseStage.DONE):
        cases = list_case_summaries(context, MAX_CASES_PER_COLUMN, stage=stage)
        columns.append(BoardColumn(stage=stage, total=counts.get(stage, 0), cases=cases))
    return BoardPage(columns=columns)


BOARD_VIEW = View("/board", "board.html", read_board_page)
COMPACT_VIEW = View(
    "/compact", "case_list.html", lambda context: search_cases(context, OPEN_CASE_STAGES)
)
