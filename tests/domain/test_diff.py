import gzip
import json
import random
import re

import pytest

from app.core.paths import decode_path, encode_path
from app.domain.changes.diff import CommentAnchor, map_old_line
from tests.support.repositories.git import Executable, LocalRepo, Symlink


def make_lines(count, **replaced):
    return "".join(replaced.get(f"at{n}", f"line {n}") + "\n" for n in range(1, count + 1))


@pytest.fixture
def create_diff(tmp_path_factory):
    async def create(before, after):
        directory = tmp_path_factory.mktemp("diff")
        origin = LocalRepo.create(directory / "origin", before)
        base = origin.head
        head = origin.commit(after)
        repository = await origin.open_or_create_job_repository(directory)
        return await repository.diff(base, head)

    return create


async def test_diff_without_changes_is_empty(create_diff):
    diff = await create_diff({"a": "1\n"}, {})
    assert (bool(diff), diff.paths, diff.text) == (False, (), "")
    assert (diff.find_anchor("a", 1), map_old_line(diff, "a", 1)) == (None, ("a", 1))


async def test_diff_parses_every_file_kind(create_diff):
    # By name: before, after, status, lines added, lines removed, and whether line 1 is commentable.
    cases = {
        "café.py": ("a\n", "b\n", "modified", 1, 1, True),
        "a b.py": ("a\n", "a\nb\n", "modified", 1, 0, True),
        'new\nline\t"x".py': (None, "odd\n", "added", 1, 0, True),
        "latin.py": (b"caf\xe9\n", b"caf\xe8\n", "modified", 1, 1, True),
        b"caf\xe9.py": ("c\n", "d\n", "modified", 1, 1, False),
        "data.gz": (gzip.compress(b"a"), gzip.compress(b"b"), "modified", 0, 0, False),
        "run": ("echo\n", Executable("echo\n"), "modified", 0, 0, False),
        "now-a-link": ("text\n", Symlink("run"), "retyped", 1, 1, False),
        "no-final-newline": ("a", "b", "modified", 1, 1, True),
        "crlf": ("a\r\nb\r\n", "a\r\nc\r\n", "modified", 1, 1, True),
        "breaks": ("a\n", "a\x0cb\rc\u2028d\n", "modified", 1, 1, True),
        "patch": (
            "-- a/x\n",
            "++ b/x\n@@ -1 +1 @@\ndiff --git a b\nBinary files \n",
            "modified",
            4,
            1,
            True,
        ),
        "late-nul": ("x\n" * 5000, "x\n" * 5000 + "\0\0\n", "modified", 1, 0, False),
        "empty": (None, "", "added", 0, 0, False),
        "gone": ("text\n", None, "deleted", 0, 1, False),
    }
    diff = await create_diff(
        {name: case[0] for name, case in cases.items()} | {"old": make_lines(9)},
        {name: case[1] for name, case in cases.items()} | {"old": None, "moved": make_lines(9)},
    )

    actual = {
        file.path: (
            file.status,
            file.added_line_count,
            file.removed_line_count,
            bool(diff.find_anchor(file.path, 1)),
        )
        for file in diff.files
    }
    expected = {
        decode_path(name) if isinstance(name, bytes) else name: case[2:]
        for name, case in cases.items()
    }
    assert actual == expected | {"moved": ("renamed", 0, 0, False)}
    assert [file.path for file in diff.files if file.binary] == ["data.gz"]
    assert (diff.by_path["run"].old_mode, diff.by_path["run"].mode) == ("100644", "100755")
    assert diff.by_path["crlf"].text.endswith(" a\r\n-b\r\n+c\r\n")
    assert diff.find_anchor("breaks", 2) is None
    assert diff.filter_paths(["old"]).paths == ("moved",)
    expected_positions = {"old": ("moved", 1), "gone": None, "data.gz": None, "run": ("run", 1)}
    assert {path: map_old_line(diff, path, 1) for path in expected_positions} == expected_positions
    assert json.dumps(
        [diff.paths, diff.text, [file.numbered_text for file in diff.files]], ensure_ascii=False
    ).encode()


async def test_find_anchor_stays_within_one_hunk(create_diff):
    diff = await create_diff(
        {"a": make_lines(120)}, {"a": make_lines(120, at1="x", at50="y", at60="z")}
    )
    cases = {
        (1, None): CommentAnchor(path="a", line=1, exact=True),
        (4, 4): CommentAnchor(path="a", line=4, exact=True),
        (5, None): None,
        (108, None): None,
        (0, None): None,
        (49, 51): CommentAnchor(path="a", start_line=49, line=51, exact=True),
        (51, 49): CommentAnchor(path="a", start_line=49, line=51, exact=True),
        (52, 60): CommentAnchor(path="a", start_line=57, line=60, exact=False),
        (63, 10**30): CommentAnchor(path="a", line=63, exact=False),
    }
    assert {requested: diff.find_anchor("a", *requested) for requested in cases} == cases
    assert diff.find_anchor("missing", 1) is None


async def test_numbered_text_shows_head_line_numbers(create_diff):
    diff = await create_diff({"a": make_lines(10)}, {"a": make_lines(10, at10="ten")})
    assert diff.files[0].numbered_text.endswith(
        "\n 7  line 7\n 8  line 8\n 9  line 9\n   -line 10\n10 +ten\n"
    )


async def test_map_old_line_shifts_after_insertion(create_diff):
    diff = await create_diff({"a": make_lines(30)}, {"a": "\n" + make_lines(30)})
    assert [map_old_line(diff, "a", line) for line in (1, 20)] == [("a", 2), ("a", 21)]


async def test_fingerprint_after_rebase_is_unchanged(create_diff):
    first = await create_diff({"a": make_lines(30)}, {"a": make_lines(30, at20="x")})
    rebased = await create_diff(
        {"a": "top\n" + make_lines(30)}, {"a": "top\n" + make_lines(30, at20="x")}
    )
    assert first.text != rebased.text
    assert first.fingerprint == rebased.fingerprint


@pytest.mark.parametrize(
    ("content", "other_content"),
    [
        ("if a:\n    b()\n    c()\n", "if a:\n    b()\nc()\n"),
        ("x\n", "x\r\n"),
        ("x\n", "x"),
        ("x\n", Executable("x\n")),
        (b"\xe9\n", b"\xe8\n"),
        (b"\0one", b"\0other"),
    ],
)
async def test_fingerprint_differs_on_content_or_mode(create_diff, content, other_content):
    diffs = [await create_diff({"a": "start\n"}, {"a": text}) for text in (content, other_content)]
    assert diffs[0].fingerprint != diffs[1].fingerprint


async def test_diff_ignores_gitattributes(create_diff):
    diff = await create_diff(
        {"a.py": "1\n"}, {"a.py": "2\n", ".gitattributes": "*.py -diff linguist-generated\n"}
    )
    assert diff.text.endswith("-1\n+2\n")


@pytest.mark.parametrize("seed", range(4))
async def test_anchors_and_line_mapping_match_random_edits(tmp_path, seed):
    rng = random.Random(seed)
    before = {}
    after = {}
    for name in map(str, range(60)):
        before[name] = [f"{name} old {n}" for n in range(rng.randrange(80))]
        after[name] = list(before[name])
        for edit in range(rng.randrange(6)):
            index = rng.randint(0, len(after[name]))
            after[name][index : index + rng.randrange(4)] = [
                f"{name} new {edit}.{n}" for n in range(rng.randrange(4))
            ]
    texts = [
        {name: "".join(f"{line}\n" for line in lines) for name, lines in side.items()}
        for side in (before, after)
    ]
    origin = LocalRepo.create(tmp_path / "origin", texts[0])
    base = origin.head
    head = origin.commit(texts[1])

    diff = await (await origin.open_or_create_job_repository(tmp_path)).diff(base, head)

    assert diff.text.strip() == origin.git("diff", base, head)
    for name, new in after.items():
        for number, line in enumerate(before[name], 1):
            assert map_old_line(diff, name, number) == (
                (name, new.index(line) + 1) if line in new else None
            )
        headers = re.findall(
            r"^@@ \S+ \+(\d+),?(\d*)", origin.git("diff", base, head, "--", name), re.MULTILINE
        )
        hunks = [set(range(int(start), int(start) + int(count or 1))) for start, count in headers]
        for _ in range(40):
            first = rng.randint(1, len(new) + 5)
            requested = set(range(first, first + rng.choice([1, 1, 3, 25])))
            anchor = diff.find_anchor(name, first, max(requested))
            anchored = (
                set(range(anchor.start_line or anchor.line, anchor.line + 1)) if anchor else set()
            )
            assert len(anchored) == max((len(requested & hunk) for hunk in hunks), default=0)
            if anchor:
                assert any(anchored <= hunk & requested for hunk in hunks)
                assert anchor.exact == (anchored == requested)


def test_path_encoding_round_trips_any_bytes():
    rng = random.Random(0)
    pieces = [b"\\", b"x", b"e9", b"5c", b"\xe9", "é".encode(), b"\\xe9", b"/"]
    for _ in range(3000):
        name = b"".join(rng.choices(pieces, k=6))
        assert encode_path(decode_path(name).encode().decode()) == name
