"""Real Chromium, one for each test worker. `scripts/browser.sh` installs it and axe-core.

Tests use the `tab` fixture, with `expect` and `assert_accessible`. A test that causes a console
error, such as a 401 or a lost connection, declares it: `tab.expected_errors.append("401")`.
"""

import shutil
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path

from playwright.async_api import async_playwright, expect

__all__ = ["assert_accessible", "expect", "launch_chromium", "open_monitored_tab"]

AXE_SCRIPT_PATH = Path(__file__).parents[2] / ".tools/axe/node_modules/axe-core/axe.min.js"
TIMEOUT_MS = 60_000  # Only a failing test waits this long.
CSP_VIOLATION_LOGGER = (
    "addEventListener('securitypolicyviolation', e => console.error('CSP', e.violatedDirective))"
)
# This list replaces Playwright's own.
DISABLED_FEATURES = (
    # For each context, these load the address bar's pages and a spare process: a second of CPU.
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess,"
    # From Playwright's list: features that change navigation or make network requests.
    "AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,PaintHolding,HttpsUpgrades,"
    "HttpsFirstBalancedModeAutoEnable,AvoidCorsURLLoaderRestartOnRedirect,ThirdPartyStoragePartitioning,"
    "AimEnabled,LensOverlay,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,PreconnectToSearch"
)
CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", f"--disable-features={DISABLED_FEATURES}"]


@asynccontextmanager
async def launch_chromium():
    expect.set_options(timeout=TIMEOUT_MS)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=_find_chromium(), args=CHROMIUM_FLAGS
        )
        yield browser
        await browser.close()


def _find_chromium():
    """Return a working Chromium on PATH, or None to use Playwright's own download."""
    candidates = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    return next(
        (
            path
            for path in candidates
            if subprocess.run([path, "--version"], capture_output=True).stdout
        ),
        None,
    )


@asynccontextmanager
async def open_monitored_tab(browser, **options):
    """Open a tab, and fail on exit if it logged an unexpected console error.

    `options` go to Playwright's `new_context`. Motion is reduced by default, to save CPU.
    """
    async with await browser.new_context(**{"reduced_motion": "reduce", **options}) as context:
        context.set_default_timeout(TIMEOUT_MS)
        await context.add_init_script(CSP_VIOLATION_LOGGER)
        errors = []
        context.on(
            "console",
            lambda message: errors.append(message.text) if message.type == "error" else None,
        )
        context.on("weberror", lambda uncaught: errors.append(str(uncaught.error)))
        tab = await context.new_page()
        tab.expected_errors = []
        yield tab
        assert not [
            error for error in errors if not any(part in error for part in tab.expected_errors)
        ]


async def assert_accessible(tab):
    assert AXE_SCRIPT_PATH.exists(), (
        "axe-core is missing. Run scripts/browser.sh, as `make test` does."
    )
    # Unlike a script element, `evaluate` is not subject to the content security policy.
    await tab.evaluate(AXE_SCRIPT_PATH.read_text() + "; null")
    violations = await tab.evaluate(
        "axe.run({resultTypes: ['violations']}).then(result => result.violations)"
    )
    serious_violations = [
        f"{violation['id']}: {node['html'][:200]} {node['failureSummary']}"
        for violation in violations
        if violation["impact"] in ("serious", "critical")
        for node in violation["nodes"][:3]
    ]
    assert not serious_violations, "\n".join([tab.url, *serious_violations])
