"""Updates the fields that name a release's tag or date, in the files whose version changes."""

import posixpath
import re
from datetime import date

from app.domain.versions import VersionTag
from app.release.changelogs.style import replace_dates

_SCM_TAG = re.compile(r"(?s)(<scm\b(?:(?!</scm>).)*?<tag>\s*)([^<\s]+)")
_OUTPUT_TIMESTAMP = re.compile(r"(<project\.build\.outputTimestamp>)[0-9]{4}-[^<]+")
_DATE_FIELD = re.compile(r"(?im)^_*(?:date-released|release_?date)_* *[:=].*")


def replace_release_tag_and_date(path: str, old_text: str, text: str, tag: str, today: date) -> str:
    """Return `text`, the file with its new version, with the release's tag and date."""
    if posixpath.basename(path) != "pom.xml":
        return _DATE_FIELD.sub(lambda match: replace_dates(match[0], today), text)

    def replace_tag(match: re.Match[str]) -> str:
        # `HEAD` is what Maven's release plugin leaves between releases, beside a snapshot version.
        is_placeholder = match[2] == "HEAD" and "-SNAPSHOT" in old_text
        names_release = "${" not in match[2] and VersionTag.parse(match[2])
        return match[1] + tag if is_placeholder or names_release else match[0]

    text = _SCM_TAG.sub(replace_tag, text, count=1)
    return _OUTPUT_TIMESTAMP.sub(lambda match: f"{match[1]}{today}T00:00:00Z", text)
