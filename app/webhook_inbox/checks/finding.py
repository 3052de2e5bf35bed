"""One line of a check's or a drill's report."""

from dataclasses import dataclass
from enum import StrEnum


class CheckResult(StrEnum):
    PASS = "pass"
    WARN = "warn"
    FAIL = "fail"
    SKIP = "skip"


@dataclass(frozen=True)
class Finding:
    name: str
    result: CheckResult
    evidence: str
