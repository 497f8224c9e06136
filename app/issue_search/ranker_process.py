"""A short-lived process that ranks issues, so that the service holds no numpy or index in memory.

The input is JSON lines: the parameters, and then one issue per line. The output is a list of issue
numbers for each query.
"""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from app.issue_search.index import IssueText, SimilarityIndex
from app.text.untrusted import wrap_untrusted_text


def main() -> None:
    parameters = json.loads(next(sys.stdin.buffer))
    with Path(parameters["export"] or os.devnull).open("w", encoding="utf-8") as export_file:
        index = SimilarityIndex(_read_issues(export_file if parameters["export"] else None))
    json.dump(
        [
            index.find_similar(title, body, parameters["limit"])
            for title, body in parameters["queries"]
        ],
        sys.stdout,
    )


def _read_issues(export_file: TextIO | None) -> Iterator[IssueText]:
    for number, state, title, body in map(json.loads, sys.stdin.buffer):
        if export_file:
            line = {
                "number": number,
                "state": state,
                "text": wrap_untrusted_text("issue", f"{title}\n\n{body}"),
            }
            print(json.dumps(line, ensure_ascii=False), file=export_file)
        yield IssueText(number, title, body)


if __name__ == "__main__":
    main()
