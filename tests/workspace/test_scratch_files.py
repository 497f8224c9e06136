import pytest

from app.workspace.snapshot import scratch_files
from app.workspace.snapshot.scratch_files import ScratchClassifier

TRACKED = dict.fromkeys(
    ["README.md", "src/index.ts", "pkg/core.py", "examples/first.log", "tools/build/a.js"], 1
)
GENERATED = [
    "cmake-out/CMakeCache.txt",
    "cmake-out/CMakeFiles/probe.c",
    "coverage/lcov.info",
    "coverage/sorter.js",
]


@pytest.mark.parametrize(
    ("paths", "expected_reason"),
    [
        (
            "x.py.orig a/x.BAK x.py.rej x.py~ .x.py.swp tests/unit/test_x.py.bak core.bak.py",
            scratch_files.BACKUP,
        ),
        (
            "test_output.txt nohup.out a/run.log tests/out.txt junit.xml coverage.xml",
            scratch_files.CAPTURED_OUTPUT,
        ),
        ("fix.patch scratch.py repro.sh tmp_check.js", scratch_files.SCRATCH_FILE),
        (
            "build/lib/pkg/core.py dist/index.js dist/index.d.ts dist/a-1.whl src/x.o",
            scratch_files.BUILD_OUTPUT,
        ),
        (" ".join(GENERATED), scratch_files.BUILD_OUTPUT),
        (".claude/settings.local.json .aider.chat.history.md", scratch_files.AGENT_STATE),
        (
            (
                "build/release.py build/README.md dist/install.js target/x.json coverage.py "
                "tools/build/index.js"
            ),
            None,
        ),
        (
            (
                "test_output.py output.py data/x.json requirements.txt patches/a.patch "
                "examples/second.log"
            ),
            None,
        ),
        ("tests/fixtures/a.orig tests/cases/a.out expected_output.txt .claude/settings.json", None),
    ],
)
def test_get_reason_classifies_new_files(paths, expected_reason):
    classifier = ScratchClassifier(TRACKED, dict.fromkeys(paths.split(), 1))

    assert {path: classifier.get_reason(path) for path in paths.split()} == dict.fromkeys(
        paths.split(), expected_reason
    )


def test_match_written_files_ignores_timestamps_but_not_short_numbers():
    written = ["out/run-2027-01-08T10:00:01.json", "data/part1.json"]
    paths = ["out/run-2027-01-08T09:59:30.json", "data/part2.json"]

    assert scratch_files.match_written_files(paths, written) == {paths[0]}
