"""What an audit reports."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from chat_templating.analysis.model_format import ModelFormat
from chat_templating.analysis.report import counted
from chat_templating.analysis.visible import visible
from chat_templating.messages import Json
from chat_templating.template.samples import SampleChat
from chat_templating.template.selection import DEFAULT

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")
_ENDS_SHOWN = 90


@dataclass(frozen=True)
class Example:
    """The smallest call that shows a fault, and its text. That is None where the template fails."""

    arguments: dict[str, Any]
    text: str | None

    @classmethod
    def of(cls, model_format: ModelFormat, chat: SampleChat) -> "Example":
        extras = {"tools": chat.tools, "documents": chat.documents, "add_generation_prompt": chat.add_generation_prompt}
        arguments = {"messages": chat.messages} | {name: value for name, value in extras.items() if value}
        return cls(arguments, model_format.text(chat, allow_dropped=True))

    def call(self) -> str:
        messages = [_summary(message) for message in self.arguments["messages"]]
        return ", ".join(messages + [name for name in self.arguments if name != "messages"])

    def result(self) -> str:
        if self.text is None:
            return "an error"
        if len(self.text) <= 2 * _ENDS_SHOWN:
            return visible(self.text) or "no text"
        return f"{visible(self.text[:_ENDS_SHOWN])} … {visible(self.text[-_ENDS_SHOWN:])}"


@dataclass(frozen=True)
class Finding:
    rule: str
    severity: Severity
    message: str
    example: Example
    cost: str
    fix: str
    template: str = DEFAULT

    def __str__(self) -> str:
        which = "" if self.template == DEFAULT else f" in the template {visible(self.template)}"
        rows = {"example": self.example.call(), "gives": self.example.result(), "cost": self.cost, "fix": self.fix}
        heading = f"{self.severity} [{self.rule}]{which}: {self.message}"
        return "\n  ".join([heading, *(f"{label + ':':<9}{text}" for label, text in rows.items())])


@dataclass(frozen=True)
class Audit:
    """`findings` come worst first. `skipped` says which checks could not run.

    `rearrangements` says, by the name of each template that needs any, what is done to chats to fit it.
    """

    name: str
    findings: list[Finding]
    skipped: list[str] = field(default_factory=list)
    rearrangements: dict[str, list[str]] = field(default_factory=dict)

    def count(self, severity: Severity) -> int:
        return sum(finding.severity == severity for finding in self.findings)

    @property
    def ok(self) -> bool:
        return not self.count("error")

    def to_dict(self) -> dict[str, Any]:
        return {"ok": self.ok, **asdict(self)}

    def __str__(self) -> str:
        totals = ", ".join(counted(self.count(severity), severity) for severity in SEVERITIES)
        needs = [_rearrangements(template, phrases) for template, phrases in self.rearrangements.items()]
        return "\n\n".join([*map(str, self.findings), *needs, "\n".join([f"{self.name}: {totals}", *self.skipped])])


def _rearrangements(template: str, phrases: list[str]) -> str:
    which = "this template" if template == DEFAULT else f"the template {visible(template)}"
    return "\n  - ".join([f"Chats are rearranged for {which}, where they need it:", *phrases])


def _summary(message: Json) -> str:
    parts = [message["role"]]
    if message["content"]:
        parts.append(repr(message["content"]))
    if "reasoning_content" in message:
        parts.append("with reasoning")
    if "tool_calls" in message:
        parts.append(f"with {counted(len(message['tool_calls']), 'tool call')}")
    return " ".join(parts)
