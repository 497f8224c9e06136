"""The REST API, one module for each area."""

from app.demo.github.routes import (
    actions,
    activity,
    apps,
    checks,
    comparisons,
    git_data,
    issues,
    merges,
    pulls,
    releases,
    repositories,
)

REST_ROUTES = (
    *apps.routes,
    *repositories.routes,
    *git_data.routes,
    *issues.routes,
    *pulls.routes,
    *merges.routes,
    *checks.routes,
    *actions.routes,
    *activity.routes,
    *releases.routes,
    *comparisons.routes,
)
