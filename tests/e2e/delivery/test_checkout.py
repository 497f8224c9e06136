"""A job's tests see tags and LFS content, and its change never bypasses LFS."""

import hashlib

from app.demo.model import WriteFiles
from tests.support.repositories.lfs import LFS_ATTRIBUTES, format_lfs_pointer
from tests.support.scripts.refactor import FILES, REFACTORED_PRICE, script_refactor

SETTINGS = """
test: git describe | grep -q ^v1 && grep -q weights model.bin && sh tests/check.sh
refactor: {improvements: 0, review: 0}
"""


async def test_refactor_with_lfs_edit_is_tested_on_real_content_and_withholds_the_edit(scenario):
    lfs_files = {".gitattributes": LFS_ATTRIBUTES, "model.bin": format_lfs_pointer(b"weights")}
    repo = await scenario.create_repository(FILES | lfs_files, settings=SETTINGS, private=True)
    repo.lfs_objects[hashlib.sha256(b"weights").hexdigest()] = b"weights"
    await scenario.maintainer.tag("v1", annotated=True)
    script_refactor(scenario.model, WriteFiles({"price.sh": REFACTORED_PRICE, "model.bin": "new"}))

    await scenario.post_command("/janitor refactor")
    await scenario.assert_writes("eyes", "comment", "push", "pull")

    [pull] = repo.pulls
    assert pull.changed_files == 1
    assert pull.title.endswith("(incomplete)")
    assert "`model.bin` (stored in Git LFS" in pull.body
