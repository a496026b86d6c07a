"""Reads JUnit XML. Cases are counted one by one, because the totals in headers are often wrong."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from releasegate import files
from releasegate.domain.verification import Counts
from releasegate.errors import BadInput

Result = Literal["passed", "failed", "errored", "skipped"]
_BY_TAG: dict[str, Result] = {"error": "errored", "failure": "failed", "skipped": "skipped"}  # the gravest first
_BY_STATUS: dict[str, Result] = {
    **dict.fromkeys(("error", "errored"), "errored"),
    **dict.fromkeys(("fail", "failed", "failure"), "failed"),
    **dict.fromkeys(("disabled", "notrun", "skipped", "ignored"), "skipped"),
}


class Case(NamedTuple):
    name: str  # classname::name
    result: Result
    detail: str


@dataclass(frozen=True)
class Report:
    cases: tuple[Case, ...]

    @property
    def counts(self) -> Counts:
        return Counts.model_validate(Counter(case.result for case in self.cases))

    def names(self, *results: Result) -> list[str]:
        return [case.name for case in self.cases if case.result in results]

    @property
    def failing(self) -> list[str]:
        return self.names("failed", "errored")


def read_reports(reports: Mapping[str, bytes]) -> Report:
    return Report(tuple(case for name, data in reports.items() for case in _cases(data, name)))


def _cases(data: bytes, name: str) -> Iterator[Case]:
    try:
        root = ElementTree.fromstring(_text(data, name))
    except DefusedXmlException as error:
        raise BadInput(f"{name}: declares XML entities, which a test report may not", "bad_report") from error
    except ParseError as error:
        raise BadInput(f"{name}: not well-formed XML ({error}); was the test run cut short?", "bad_report") from error
    if _tag(root) not in ("testsuite", "testsuites"):
        raise BadInput(f"{name}: not a JUnit report: its root is <{_tag(root)[:50]}>, not <testsuite(s)>", "bad_report")
    for element in root.iter():
        if _tag(element) == "testcase":
            yield _case(element)
        elif _tag(element) in ("testsuite", "testsuites") and {"error", "failure"} & set(map(_tag, element)):
            yield _case(element)  # some runners put a crash in set-up beside the cases


def _case(element: Element) -> Case:
    name = "::".join(filter(None, (element.get("classname"), element.get("name")))) or "(unnamed)"
    children = {_tag(child): child for child in element}
    for tag, result in _BY_TAG.items():
        if (child := children.get(tag)) is not None:
            return Case(name, result, (child.text or "").strip() or child.get("message", ""))
    return Case(name, _BY_STATUS.get(element.get("status", "").lower(), "passed"), "")


def _text(data: bytes, name: str) -> str:
    """A byte order mark outranks the declaration, which re-saving a file leaves stale; so does valid UTF-8."""
    try:
        text = files.decode(data, name)
    except BadInput as error:
        declared = re.match(rb"""\s*<\?xml[^>]*encoding=["']([\w.-]+)["']""", data)
        try:
            text = data.decode(declared[1].decode() if declared else "utf-8")
        except (LookupError, ValueError):
            raise error from None
    if not text.strip():
        raise BadInput(f"{name}: is empty; was the test run cut short?", "bad_report")
    return text.lstrip()


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]
