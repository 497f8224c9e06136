"""Keeps install scripts from downloading browsers that the tests do not use."""

import re

from app.workspace.detection.ecosystems.node import builds, workspaces
from app.workspace.detection.ecosystems.node.package_managers import TEXT_LOCK_FILES
from app.workspace.detection.files import ProjectFiles

# The install scripts of these packages download a browser, unless the variable is set.
BROWSER_DOWNLOADS = {
    "chromedriver": "CHROMEDRIVER_SKIP_DOWNLOAD=true",
    "cypress": "CYPRESS_INSTALL_BINARY=0",
    "electron": "ELECTRON_SKIP_BINARY_DOWNLOAD=1",
    "geckodriver": "GECKODRIVER_SKIP_DOWNLOAD=true",
    r"playwright(?:-chromium|-firefox|-webkit|/browser-\w+)?": "PLAYWRIGHT_SKIP_BROWSER_DOWNLOAD=1",
    "puppeteer": "PUPPETEER_SKIP_DOWNLOAD=true",
}


def list_skip_assignments(files: ProjectFiles) -> list[str]:
    """Return one for each package that is installed, and that neither code nor tests import."""
    packages = [files, *workspaces.list_member_files(files)]
    manifests = [package.texts.get("package.json", "") for package in packages]
    lock_files = [files.texts.get(name, "") for name in TEXT_LOCK_FILES]
    installed_text = "".join([*manifests, *lock_files])
    dependencies = [list(package.get_table("package.json", "dependencies")) for package in packages]
    used_text = f"{builds.read_test_samples(files)} {dependencies}"
    return [
        assignment
        for pattern, assignment in BROWSER_DOWNLOADS.items()
        if re.search(rf'(?:{pattern})(?:": *["{{\[]|@)', installed_text)
        and not re.search(rf"""["']@?(?:{pattern})["']""", used_text)
    ]
