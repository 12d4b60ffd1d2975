"""Trying a template on sample chats before it is stored."""

from typing import TYPE_CHECKING, Any

from chat_templating.errors import ChatTemplateError, LimitError, RefusedError, RenderError
from chat_templating.storage.copies import DEFAULT, Templates

if TYPE_CHECKING:
    from chat_templating.template import ChatTemplate

_CHAT = [
    {"role": "user", "content": "What is the capital of France?"},
    {"role": "assistant", "content": "Paris."},
    {"role": "user", "content": "And of Italy?"},
]
_CITY = {"type": "object", "properties": {"city": {"type": "string", "description": "A city."}}, "required": ["city"]}
_TOOLS = [{"type": "function", "function": {"name": "locate", "description": "Finds a city.", "parameters": _CITY}}]
_DOCUMENTS = [{"title": "Italy", "text": "Its capital is Rome."}]
_PROMPT = {"add_generation_prompt": True}
# The first that a template accepts is the one that reviewers see.
_SAMPLES: tuple[dict[str, Any], ...] = (
    {"messages": _CHAT, **_PROMPT},
    {"messages": [{"role": "system", "content": "Be brief."}, *_CHAT], **_PROMPT},
    {"messages": _CHAT[:2]},
    {"messages": _CHAT, "tools": _TOOLS, **_PROMPT},
    {"messages": _CHAT[:1], **_PROMPT},
)
# Named templates often work only with one of these.
_EXTRAS: tuple[dict[str, Any], ...] = ({}, {"tools": _TOOLS}, {"documents": _DOCUMENTS})


def try_templates(templates: Templates, special_tokens: dict[str, str], origin: str) -> Templates:
    """A sample prompt from each template, or an error that names the one that does not work."""
    samples = {}
    for name, source in templates.items():
        try:
            samples[name] = try_template(source, special_tokens)
        except ChatTemplateError as error:
            which = origin if name == DEFAULT else f"the template {name!r} of {origin}"
            raise type(error)(f"Cannot use {which}, so nothing was changed. {error}") from None
    return samples


def try_template(source: str, special_tokens: dict[str, str]) -> str:
    """A sample prompt. A template may decline some samples, as many do a system message, but must not crash on any."""
    # The compiler is not imported by those who only read templates.
    from chat_templating.template import ChatTemplate
    from chat_templating.template.checks.dropped import WAYS_OUT

    template = ChatTemplate(source)
    outcomes = [_outcome(template, special_tokens | sample) for sample in _SAMPLES]
    if crash := next((outcome for outcome in outcomes if _is_crash(outcome)), None):
        raise ChatTemplateError(str(crash))
    if prompt := next((outcome for outcome in outcomes if isinstance(outcome, str)), None):
        return prompt
    # `allow_dropped` is no way to store a template.
    reason = str(outcomes[-1]).replace(WAYS_OUT, "").rstrip()
    raise ChatTemplateError(f"It renders none of the sample chats. {reason}")


def _outcome(template: "ChatTemplate", sample: dict[str, Any]) -> str | ChatTemplateError:
    """The sample's text, or else the mildest error."""
    errors = []
    # Input that the template never reads is refused before it runs, which would hide a crash.
    for extra in (extra for extra in _EXTRAS if extra.keys() <= template.variables):
        try:
            return template.render(**extra | sample)
        except LimitError:
            raise
        except ChatTemplateError as error:
            errors.append(error)
    return min(errors, key=_is_crash)


def _is_crash(outcome: str | ChatTemplateError) -> bool:
    return isinstance(outcome, RenderError) and not isinstance(outcome, RefusedError)
