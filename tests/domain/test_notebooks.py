import json

import pytest

from tests.support.repositories.git import LocalRepo


def render_notebook(source, image, indent=1):
    outputs = [{"data": {"image/png": image * 500}, "text": ["]", '"source": [']}]
    cells = [{"outputs": outputs, "source": [source, '"outputs": [']}, {"outputs": outputs}]
    return json.dumps(
        {"cells": cells, "metadata": {"widgets": {"state": image * 9}}}, indent=indent
    )


async def diff_notebook(tmp_path, old_text, new_text):
    origin = LocalRepo.create(tmp_path / "origin", {"a.md": ""})
    base = origin.commit({"a.ipynb": old_text})
    head = origin.commit({"a.ipynb": new_text})
    git = await origin.open_or_create_job_repository(tmp_path)
    return (await git.diff(base, head)).files[0]


@pytest.mark.parametrize("indent", [None, 1, 2, "\t"])
async def test_numbered_text_shows_sources_without_outputs(tmp_path, indent):
    new_text = render_notebook("rate = 2", "Y", indent)
    file = await diff_notebook(tmp_path, render_notebook("rate = 1", "X", indent), new_text)

    line_number = new_text[: new_text.index("rate = 2")].count("\n") + 1
    [row] = [row for row in file.numbered_text.splitlines() if "rate = 2" in row]
    assert row.split()[0] == str(line_number)
    assert "rate = 1" in file.masked_text
    assert not any(image in file.numbered_text + file.masked_text for image in ("XXX", "YYY"))
    assert file.has_masked_changes


async def test_has_masked_changes_is_false_if_only_sources_change(tmp_path):
    file = await diff_notebook(tmp_path, render_notebook("a", "X"), render_notebook("b", "X"))
    assert not file.has_masked_changes


async def test_masked_text_of_invalid_notebook_is_complete(tmp_path):
    file = await diff_notebook(tmp_path, "{}", render_notebook("a", "X") + "\nimport os")
    assert file.masked_text == file.text
