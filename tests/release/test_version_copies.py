"""Versions, tags and dates that are repeated outside the manifests."""

import pytest

COPIES = {
    "package.json": '{"name": "a", "version": "OWN"}',
    "lib/env/generated.js": 'export const BUILD = "OWN";\r\nconst PROTOCOL = "1.2.3";',
    "README.md": "Install a@OWN.\n",
}
POM = (
    "<project><artifactId>a</artifactId><version>{version}</version>"
    "<scm><url>x</url><tag>{tag}</tag></scm></project>"
)


async def test_plan_updates_only_lines_that_followed_earlier_releases(released_project):
    built = {"dist/a.js": "/* a OWN */", ".github/workflows/ci.yml": "name: OWN\n"}
    released_project.add_release("1.2.2", COPIES | built | {"notes.txt": "Since 1.2.2\n"})
    released_project.add_release(
        "1.2.3", COPIES | built | {"notes.txt": "Since 1.2.2\nSince OWN\n"}
    )
    plan = await released_project.prepare_release()
    assert plan.edits == {path: text.replace("OWN", "1.2.4") for path, text in COPIES.items()}


async def test_plan_updates_documentation_only_for_final_release(released_project):
    released_project.add_release("1.2.2", COPIES)
    released_project.add_release("1.2.3", COPIES)
    prerelease = await released_project.prepare_release(request="2.0.0-rc.1")
    assert sorted(prerelease.edits) == ["lib/env/generated.js", "package.json"]
    released_project.repo.git("tag", prerelease.tag)
    final = await released_project.prepare_release(request="final")
    assert final.edits == {path: text.replace("OWN", "2.0.0") for path, text in COPIES.items()}


@pytest.mark.parametrize(
    ("version", "tag", "expected_tag"),
    [
        ("1.2.4-SNAPSHOT", "HEAD", "v1.2.4"),
        ("1.2.3", "v1.2.3", "v1.2.4"),
        ("1.2.3", "HEAD", "HEAD"),
        ("1.2.4-SNAPSHOT", "v${project.version}", "v${project.version}"),
    ],
)
async def test_plan_sets_maven_scm_tag(released_project, version, tag, expected_tag):
    released_project.add_release("1.2.3", {})
    plan = await released_project.prepare_release({"pom.xml": POM.format(version=version, tag=tag)})
    assert plan.edits == {"pom.xml": POM.format(version="1.2.4", tag=expected_tag)}


async def test_plan_sets_citation_date(released_project):
    citation = "version: OWN\ndate-released: '2026-01-05'\n"
    released_project.add_release("1.2.3", {"CITATION.cff": citation})
    plan = await released_project.prepare_release()
    assert plan.edits == {"CITATION.cff": "version: 1.2.4\ndate-released: '2027-03-02'\n"}
