"""The severity scale, and the terms that mark a finding as a security issue."""

import re
from enum import StrEnum

# Catches a vulnerability that the model classified as a correctness bug. A false positive only
# delays a fix.
SECURITY_TERMS_PATTERN = re.compile(
    r"\b(?:security|vulnerab\w+|exploit\w*|attacker\w*|malicious\w*|unauthori[sz]ed"
    r"|unauthenticated|cve-\d+|cwe-\d+"
    r"|xss|csrf|ssrf|xxe|rce|redos|(?:sql|shell|command|code|header|template)[ -]injection"
    r"|(?:path|directory)[ -]traversal|privilege[ -]escalation|auth\w*[ -]bypass"
    r"|(?:remote|arbitrary) (?:code|commands?|files?)|idor|toctou|clickjack\w*|spoof\w*|hijack\w*"
    r"|impersonat\w+|cross[ -]site|request (?:forgery|smuggling)|open redirect|zip[ -]slip"
    r"|prototype pollution|denial[ -]of[ -]service|timing attack|account takeover|sandbox escape"
    r"|use[ -]after[ -]free|(?:buffer|heap) overflow|(?:unsafe|insecure) \w+|untrusted"
    r"|(?:another|other) (?:user|tenant|customer)s?['\u2019]s?"
    r"|(?:bypass|skip|without|missing)\w* (?:\w+ ){0,2}(?:auth(?:enticat|ori[sz])\w+|login"
    r"|(?:permission|signature|access) check)"
    r"|(?:leak|expos|disclos|log)\w* (?:\S+ ){0,3}(?:password|secret|credential|api key)s?)\b",
    re.IGNORECASE,
)


class Severity(StrEnum):
    P0 = "P0"  # Data loss, a security breach or total failure.
    P1 = "P1"  # A core workflow is broken.
    P2 = "P2"  # A real but limited defect.
    P3 = "P3"  # Code quality.

    def is_at_least(self, threshold: Severity) -> bool:
        return self <= threshold
