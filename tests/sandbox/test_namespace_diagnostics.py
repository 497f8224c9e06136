import pytest

from app.sandbox.namespace_diagnostics import DEFAULT_REMEDY, HostRestrictions

NO_NAMESPACE = "bwrap: No permissions to create a new namespace"
NO_PROC = "bwrap: Can't mount proc on /newroot/proc: Operation not permitted"
OPTIONS = (
    "seccomp=",
    "apparmor=",
    "systempaths=",
    "aa-exec",
    "sysctl",
    "SystemCallFilter",
    "ProtectKernelTunables",
)


@pytest.mark.parametrize(
    ("restrictions", "error_message", "expected_options"),
    [
        (
            HostRestrictions(
                is_container=True,
                has_seccomp_filter=True,
                apparmor_profile="docker-default (enforce)",
                has_masked_proc=True,
            ),
            NO_NAMESPACE,
            ["seccomp=", "apparmor=", "systempaths="],
        ),
        (
            HostRestrictions(is_container=True, has_seccomp_filter=True, has_masked_proc=True),
            NO_PROC,
            ["systempaths="],
        ),
        (
            HostRestrictions(has_seccomp_filter=True, has_masked_proc=True),
            NO_NAMESPACE,
            ["SystemCallFilter", "ProtectKernelTunables"],
        ),
        (
            HostRestrictions(
                has_seccomp_filter=True, disabled_sysctls=("user.max_user_namespaces",)
            ),
            NO_NAMESPACE,
            ["sysctl"],
        ),
        (
            HostRestrictions(apparmor_profile="unconfined", restricts_unconfined=True),
            "bwrap: setting up uid map: Permission denied",
            ["aa-exec"],
        ),
    ],
)
def test_format_remedy_names_only_applicable_options(restrictions, error_message, expected_options):
    remedy = restrictions.format_remedy(error_message)

    assert [option for option in OPTIONS if option in remedy] == expected_options


def test_format_remedy_unknown_error_returns_default():
    assert (
        HostRestrictions(is_container=True, has_seccomp_filter=True).format_remedy(
            "bwrap: something new"
        )
        == DEFAULT_REMEDY
    )
