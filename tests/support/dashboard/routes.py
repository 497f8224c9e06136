"""Lists the application's routes, so that the API docs and the benchmark cover them all."""

from starlette.routing import Route

from app.main import create_app_definition
from app.service.service import run_service
from app.service.setup_wizard import SetupWizard
from app.settings.environment import Environment
from app.web.application import create_dashboard_app


async def list_routes(directory):
    """Return sorted (method, path) pairs, such as ("GET", "/api/jobs/{id}")."""
    async with run_service(
        create_app_definition(), Environment(state_dir=directory), None
    ) as service:
        application = create_dashboard_app(
            create_app_definition(),
            service,
            SetupWizard(create_app_definition().registry, service),
            {},
        )
        routes = [route for route in application.routes if isinstance(route, Route)]
    return sorted(
        {
            (method, route.path_format)
            for route in routes
            for method in {*(route.methods or ["GET"])} - {"HEAD"}
        }
    )
