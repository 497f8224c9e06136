from app.local.environment import CliOverrides
from app.settings.sections.service import ServiceSettings


def test_resolve_profile_lowercases_effort():
    assert (
        CliOverrides(effort="High").resolve_profile(ServiceSettings(), "default").effort == "high"
    )
