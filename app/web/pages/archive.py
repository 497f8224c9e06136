"""The Archive page: finished cases, newest first."""

from app.domain.cases import CaseStage
from app.web.views.case_summary import search_cases
from app.web.views.view import View

FINISHED_STAGES = tuple(stage for stage in CaseStage if stage.is_finished)

VIEW = View("/archive", "archive.html", lambda context: search_cases(context, FINISHED_STAGES))
