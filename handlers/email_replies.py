"""Finds what a mail client adds below a reply: the attribution, the original and the signature.

Most rules are about structure (an address, a date, a header block), so they are language-neutral.
"""

import re
from bisect import bisect_left, bisect_right
from itertools import accumulate

from app.text.markdown_parser import COMMAND_LINE_PATTERN, ParsedMarkdown

MAX_ATTRIBUTION_LINES = 3
MAX_ATTRIBUTION_LENGTH = 300
MAX_SIGN_OFF_LINES = 4
MIN_HEADER_COUNT = 3
MAX_HEADER_LINES = 8
SIGNATURE_DELIMITER = "--"
COLONS = (":", "\N{FULLWIDTH COLON}")

# GitHub replaces the addresses in a reply with ***@***.***.
ADDRESS = re.compile(r"\*\*\*@\*\*\*|[\w.+\]-]@[\w-]+\.[^\W\d]")
OPEN_ADDRESS = re.compile(r"<[^\s<>@]{1,64}@[^\s<>]{1,80}$|\*\*\*@\*\*\*\.\*\*\*$")
GITHUB_ADDRESS = re.compile(r"\*\*\*@\*\*\*|[@.]github\.com")
DATE = re.compile(r"(?<!\d)(?:20\d\d(?!\d)|\d\d?[:./]\d\d)|^On (?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b")
ATTRIBUTION_VERB = re.compile(
    r"wrote|schrieb|écrit|escribió|escreveu|ha scritto|schreef|geschreven|skrev|kirjoitti"
    r"|napisał|pisze|napsal|написа|пишет|yazdı|写道|寫道|작성|のメール",
    re.IGNORECASE,
)
ATTRIBUTION_PATTERNS = (ADDRESS, DATE, ATTRIBUTION_VERB)
NOTIFICATION_FOOTER = re.compile(r"Reply to this email directly|You are receiving this because")
HEADER = re.compile(r"\*{0,2}[^\W\d][\w -]{0,20}\s?[:\N{FULLWIDTH COLON}]")
SEPARATOR_LINE = re.compile(r"_{10,}|-{3,}[^-]{0,40}-{3,}")  # As in "-----Original Message-----".
DEVICE_SIGNATURE = re.compile(
    r"(?:Sent (?:from|with|via|using)|Get Outlook for|Von meinem|Gesendet (?:von|mit)"
    r"|Envoyé (?:de|depuis)|Enviado (?:desde|do|de)|Inviato da|Verzonden (?:vanaf|met)"
    r"|Verstuurd vanaf|Skickat från|Sendt fra"
    r"|Wysłane z|Отправлено)\s.{1,80}|发自我的.{1,30}|.{1,30}から送信"
)
MAIL_CLIENT = re.compile(
    r"phone|ipad|android|galaxy|samsung|blackberry|huawei|mobile|outlook|mail|superhuman|手机",
    re.IGNORECASE,
)
SIGN_OFF = re.compile(
    r"(?:(?:many )?thanks|thank you|cheers|best|(?:best|kind|warm) (?:regards|wishes)"
    r"|regards|sincerely|(?:viele|beste|liebe) grüße|mit freundlichen grüßen"
    r"|cordialement|saludos)[,.!]?",
    re.IGNORECASE,
)


class EmailReply:
    """A comment that may have been sent by email. Offsets are into `markdown.text`."""

    def __init__(self, markdown: ParsedMarkdown) -> None:
        raw_lines = markdown.text.split("\n")
        self._markdown = markdown
        self._lines = [line.strip() for line in raw_lines]
        self._starts = [0, *accumulate(len(line) + 1 for line in raw_lines)]
        self._has_footer = NOTIFICATION_FOOTER.search(markdown.text) is not None
        # Some clients copy the original without quoting it. Its commands are not the sender's.
        self._original_index = next(
            filter(self._starts_unquoted_original, range(len(raw_lines))), None
        )

    @property
    def end(self) -> int:
        """Where the unquoted original begins, or else the length of the text."""
        if self._original_index is None:
            return len(self._markdown.text)
        return self._starts[self._original_index]

    def get_sender_text(self) -> str:
        """Return the visible text, without the attribution, the original and the signature."""
        return self._markdown.get_visible_text(0, self.find_argument_end(0, self.end)).strip()

    def find_argument_end(self, start: int, end: int) -> int:
        """Return the end offset of the sender's text, for the command from `start` to `end`."""
        first = bisect_right(self._starts, start)
        stop = bisect_left(self._starts, end)
        trailer = next(
            (index for index in range(first, stop) if self._starts_trailer(index, stop)), stop
        )
        is_email = trailer < stop or stop == self._original_index
        indexes = [index for index in range(first, trailer) if self._lines[index]]
        while indexes and self._is_client_line(indexes[-1], is_email=is_email):
            trailer = indexes.pop()
            is_email = True
        if not is_email:
            return end
        sign_offs = (
            index for index in indexes[-MAX_SIGN_OFF_LINES:] if self._is_sign_off(index, trailer)
        )
        return min(self._starts[next(sign_offs, trailer)], end)

    def _is_own(self, index: int) -> bool:
        """Whether the line is outside quotes, code and hidden comments."""
        if not self._lines[index]:
            return False
        return self._markdown.is_author_text(
            self._markdown.text.index(self._lines[index][0], self._starts[index])
        )

    def _starts_trailer(self, index: int, stop: int) -> bool:
        # Markdown may read it as a heading's underline.
        if self._lines[index] == SIGNATURE_DELIMITER:
            return self._is_own(index) or self._is_own(index - 1)
        if self._is_quote(index) and not self._is_quote(index - 1):
            quote = self._list_quote(index, stop)
            # Apple Mail puts the attribution inside the quote.
            has_all_patterns = _count_attribution_patterns(quote[0]) == len(ATTRIBUTION_PATTERNS)
            is_attributed = has_all_patterns and quote[0].endswith(COLONS)
            return is_attributed or any(NOTIFICATION_FOOTER.search(line) for line in quote)
        following = self._find_attribution_end(index)
        if following is None:
            return False
        if following >= stop:
            return True
        if not self._is_quote(following):
            return False
        if self._has_footer or ADDRESS.search(" ".join(self._lines[index:following])):
            return True
        # People type "On DATE Ada wrote:" too, but then they go on below the quote.
        below_quote = self._lines[following + len(self._list_quote(following, stop)) : stop]
        return next(filter(None, below_quote), SIGNATURE_DELIMITER) == SIGNATURE_DELIMITER

    def _starts_unquoted_original(self, index: int) -> bool:
        if self._starts_header_block(index):
            return True
        following = self._find_attribution_end(index)
        if following is None or following == len(self._lines) or self._is_quote(following):
            return False
        return (
            self._has_footer
            or GITHUB_ADDRESS.search(" ".join(self._lines[index:following])) is not None
        )

    def _starts_header_block(self, index: int) -> bool:
        """Outlook's "From:", "Sent:", "To:" and "Subject:", in any language."""
        if not (HEADER.match(self._lines[index]) and self._is_own(index)):
            return False
        block = self._list_paragraph(index, MAX_HEADER_LINES)
        if sum(HEADER.match(line) is not None for line in block) < MIN_HEADER_COUNT:
            return False
        if any(SEPARATOR_LINE.fullmatch(line) for line in self._lines[max(index - 2, 0) : index]):
            return any(ADDRESS.search(line) or DATE.search(line) for line in block)
        return ADDRESS.search(block[0]) is not None and any(DATE.search(line) for line in block[1:])

    def _find_attribution_end(self, index: int) -> int | None:
        """If "On DATE, NAME wrote:" starts at `index`, return the next line that is not blank."""
        lines = self._list_paragraph(index, MAX_ATTRIBUTION_LINES)
        line_count = next(
            (count for count, line in enumerate(lines, 1) if line.endswith(COLONS)), 0
        )
        text = " ".join(lines[:line_count])
        if not text or len(text) > MAX_ATTRIBUTION_LENGTH or not self._is_own(index):
            return None
        if line_count > 1 and not _is_wrapped(lines[0], lines[line_count - 1]):
            return None
        if _count_attribution_patterns(text) < (1 if self._has_footer else 2):
            return None
        following = range(index + line_count, len(self._lines))
        return next((other for other in following if self._lines[other]), len(self._lines))

    def _is_client_line(self, index: int, *, is_email: bool) -> bool:
        line = self._lines[index]
        if SEPARATOR_LINE.fullmatch(line):
            return is_email
        if not (DEVICE_SIGNATURE.fullmatch(line) and self._is_own(index)):
            return False
        return is_email or MAIL_CLIENT.search(line) is not None

    def _is_sign_off(self, index: int, trailer: int) -> bool:
        """A closing phrase, followed by no more than a name and a title."""
        is_sentence = any(
            line.endswith((".", "?", "`")) for line in self._lines[index + 1 : trailer]
        )
        return (
            SIGN_OFF.fullmatch(self._lines[index]) is not None
            and self._is_own(index)
            and not is_sentence
        )

    def _is_quote(self, index: int) -> bool:
        line = self._lines[index]
        # An attribution may be wrapped just before its address's closing bracket.
        closes_address = (
            index > 0 and line.endswith(COLONS) and OPEN_ADDRESS.search(self._lines[index - 1])
        )
        return line.startswith(">") and not closes_address

    def _list_quote(self, index: int, stop: int) -> list[str]:
        end = next((other for other in range(index, stop) if not self._is_quote(other)), stop)
        return self._lines[index:end]

    def _list_paragraph(self, index: int, max_lines: int) -> list[str]:
        lines = []
        for other in range(index, min(index + max_lines, len(self._lines))):
            line = self._lines[other]
            if not line or self._is_quote(other) or COMMAND_LINE_PATTERN.match(line):
                break
            lines.append(line)
        return lines


def _count_attribution_patterns(text: str) -> int:
    return sum(pattern.search(text) is not None for pattern in ATTRIBUTION_PATTERNS)


def _is_wrapped(first_line: str, last_line: str) -> bool:
    """Return whether two lines are one wrapped attribution, not the sender's text above one."""
    if DATE.search(last_line):
        return first_line.endswith(">") and ADDRESS.search(first_line) is not None
    return DATE.search(first_line) is not None
