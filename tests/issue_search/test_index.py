import random
import subprocess
import sys

import pytest

from app.issue_search.index import IssueText, SimilarityIndex

UNRELATED_TITLES = [
    "Add a dark theme",
    "Document the release steps",
    "Кнопка сохранения пропала",
    "设置页面的按钮太小",
]
TEMPLATE = """\
### Checks
- [x] I have searched the existing issues and read the contributing guide
### What happened?
{}
### Steps to reproduce, expected behaviour and relevant log output
_No response_
"""


def build_index(*titles):
    return SimilarityIndex(IssueText(number, title, "") for number, title in enumerate(titles, 1))


@pytest.mark.parametrize(
    ("original", "query"),
    [
        ("Uploads crashed", "crashing upload"),
        ("TIMEOUT", "timeout"),
        ("parseHTTPHeader", "http"),
        ("max_retry_count", "retries"),
        ("org.acme.TokenCache.refresh(TokenCache.java:41)", "token"),
        ("ReadTimeout", "readtimeout"),
        ("**[`flush`](docs/io.md)**", "_flush_"),
        ("Répertoire", "repertoire"),
        ("ｃｒａｓｈ", "crash"),
        ("Ошибка подключения", "ПОДКЛЮЧЕНИЕ"),
        ("上传文件时程序崩溃", "崩溃了"),
        ("アップロードが失敗する", "失敗しました"),
        ("업로드가 실패합니다", "업로드 오류"),
        ("调用flush时出错", "flush"),
        ("फ़ाइल अपलोड विफल", "अपलोड"),
    ],
)
def test_find_similar_matches_spelling_variants(original, query):
    assert build_index(original, *UNRELATED_TITLES).find_similar(query, "") == [1]


@pytest.mark.parametrize(
    ("original", "same_parts", "query"),
    [("1.2.3", "3.2.1", "Broken since 1.2.3."), ("read_file", "file_read", "readFile")],
)
def test_find_similar_ranks_whole_name_above_parts(original, same_parts, query):
    assert build_index(original, same_parts, *UNRELATED_TITLES).find_similar(query, "") == [1, 2]


def test_find_similar_ranks_title_above_body():
    index = SimilarityIndex(
        [IssueText(1, "deadlock", "startup"), IssueText(2, "startup", "deadlock")]
    )
    assert index.find_similar("deadlock", "") == [1, 2]


def test_find_similar_ranks_newest_first_on_tie():
    index = SimilarityIndex(IssueText(number, "Crash", "") for number in (7, 90, 3, 41))
    assert index.find_similar("Crash", "", limit=3) == [90, 41, 7]


def test_find_similar_ranks_old_close_match_above_recent_weak_matches():
    index = build_index(
        "Upload hangs behind a proxy", *(f"Upload of format {n} is slow" for n in range(2000))
    )
    assert index.find_similar("Slow upload with proxy", "")[0] == 1


def test_find_similar_ranks_subject_above_shared_template():
    templated = [
        IssueText(number, "Bug", TEMPLATE.format(f"Problem {number}")) for number in range(2, 40)
    ]
    index = SimilarityIndex([IssueText(1, "Proxy ignored", ""), *templated])
    assert index.find_similar("Bug", TEMPLATE.format("The proxy is ignored"))[0] == 1


def test_find_similar_ignores_html_comments():
    index = SimilarityIndex(
        [
            IssueText(1, "", f"<!--\r\n{'Describe it. ' * 1000}-->deadlock"),
            IssueText(2, "", "A <!-- breaks XML"),
        ]
    )
    assert index.find_similar("describe", "") == []
    assert index.find_similar("deadlock", "") == [1]
    assert index.find_similar("xml", "") == [2]


def test_find_similar_counts_repeated_line_once():
    trace = "  at dispatch\n" * 200
    index = build_index("Symlink cycle overflows", "Rename dispatch", *UNRELATED_TITLES)
    assert index.find_similar("Overflow on symlink cycles", trace) == [1, 2]


@pytest.mark.parametrize("titles", [[], [""], ["", "?!"]])
def test_find_similar_in_empty_index_returns_nothing(titles):
    assert build_index(*titles).find_similar("Crash", "on start") == []


@pytest.mark.parametrize("text", ["", " \r\n", "🎉 --- ```", "\x00\ud800", "unheard"])
def test_find_similar_without_known_terms_returns_nothing(text):
    assert build_index(*UNRELATED_TITLES).find_similar(text, text) == []


def test_find_similar_omits_empty_issues():
    assert build_index("", "Crash", "", "").find_similar("Crash", "") == [2]


@pytest.mark.parametrize("filler", ["x", "<!--", "a.", "-", "aB", "崩", "log line\n"])
def test_find_similar_compares_only_start_of_long_body(filler):
    body = f"deadlock {filler * 2_000_000} ending"
    index = SimilarityIndex([IssueText(1, "", body), IssueText(2, "Dark theme", "")])
    assert index.find_similar("", body) == index.find_similar("deadlock", "") == [1]
    assert index.find_similar("ending", "") == []


def test_restrict_to_before_matches_rebuilt_index():
    rng = random.Random(0)

    def generate_text(vocabulary_size):
        return " ".join(f"word{rng.randrange(vocabulary_size)}" for _ in range(8))

    issues = [
        IssueText(number, generate_text(number + 5), generate_text(number + 5))
        for number in range(2, 120, 2)
    ]
    index = SimilarityIndex(issues)
    for number in (0, 2, 3, 40, 81, 500):
        query = generate_text(40), generate_text(40)
        rebuilt_index = SimilarityIndex(issue for issue in issues if issue.number < number)
        assert index.restrict_to_before(number).find_similar(*query) == rebuilt_index.find_similar(
            *query
        )
    assert index.find_similar(issues[-1].title, issues[-1].body)[0] == issues[-1].number


def test_index_import_does_not_load_numpy():
    check = "import sys, app.issue_search.index; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
