"""Showing a change of template to the people who review it."""

import difflib
import json
import re

from chat_templating.errors import ChatTemplateError
from chat_templating.storage.candidate import trial_tokens
from chat_templating.storage.changes import Changes
from chat_templating.storage.checkpoint import TOKENIZER_CONFIG
from chat_templating.storage.copies import read_checkpoint
from chat_templating.storage.hub import HubRepo
from chat_templating.storage.response_template import RESPONSE_KEY
from chat_templating.storage.trial import try_template
from chat_templating.template.selection import DEFAULT, Templates

_MAX_SAMPLE = 4000


def diff(repo: HubRepo, changes: Changes) -> str:
    """A unified diff of each file."""
    lines: list[str] = []
    for file, new in changes.items():
        old = repo.read(file)
        path = repo.path_in_repo(file)
        labels = ("/dev/null" if old is None else f"a/{path}", "/dev/null" if new is None else f"b/{path}")
        lines += difflib.unified_diff(_lines(old), _lines(new), *labels)
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def describe(repo: HubRepo, templates: Templates, changes: Changes) -> str:
    """Markdown that lists the files and shows a sample chat before and after."""
    try:
        before: Templates | None = read_checkpoint(repo).templates
    except ChatTemplateError:
        before = None  # The commit replaces the unreadable copy.
    files = "\n".join(
        f"{'remove' if content is None else 'write'} {repo.path_in_repo(file)}" for file, content in changes.items()
    )
    sections = ["This changes only the chat template, in each place that holds a copy.", _fenced(files)]
    if (config := changes.get(TOKENIZER_CONFIG)) is not None:
        response_template = json.loads(config).get(RESPONSE_KEY)
        if response_template != repo.json(TOKENIZER_CONFIG).get(RESPONSE_KEY):
            action = "removes the old template's" if response_template is None else "stores the template's"
            sections.append(f"It also {action} `{RESPONSE_KEY}`, with which servers parse replies.")
    tokens = trial_tokens(repo)
    names = templates | (before or {})
    for name in [name for name in names if name == DEFAULT or templates.get(name) != (before or {}).get(name)]:
        if name != DEFAULT:
            sections.append(_fenced(f"Template: {name}"))
        old = "The template cannot be read." if before is None else _sample(before.get(name), tokens)
        sections += ["**A sample chat before**", old, "**After**", _sample(templates.get(name), tokens)]
    return "\n\n".join(sections)


def _sample(source: str | None, tokens: dict[str, str]) -> str:
    if source is None:
        return "There is no template."
    try:
        text = try_template(source, tokens)
    except ChatTemplateError as error:
        return "The template fails:\n\n" + _fenced(str(error)[:_MAX_SAMPLE])
    return _fenced(text if len(text) <= _MAX_SAMPLE else f"[...]{text[-_MAX_SAMPLE:]}")


def _fenced(text: str) -> str:
    """A code block that nothing in `text` can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def _lines(content: bytes | None) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", (content or b"").decode(errors="replace"))
