"""Trying a template on sample chats before it is stored."""

from typing import TYPE_CHECKING, Any

from chat_templating.errors import ChatTemplateError, LimitError, RefusedError, RenderError
from chat_templating.template.selection import DEFAULT, Templates

if TYPE_CHECKING:
    from chat_templating.template import ChatTemplate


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
    from chat_templating.template.chat_template import compile_template
    from chat_templating.template.checks.dropped import WAYS_OUT
    from chat_templating.template.samples import ANSWER, FOLLOW_UP, QUESTION, SYSTEM, TOOLS

    chat = [QUESTION, ANSWER, FOLLOW_UP]
    # The first that a template accepts is the one that reviewers see.
    samples: list[dict[str, Any]] = [
        {"messages": chat, "add_generation_prompt": True},
        {"messages": [SYSTEM, *chat], "add_generation_prompt": True},
        {"messages": [QUESTION, ANSWER]},
        {"messages": chat, "tools": TOOLS, "add_generation_prompt": True},
        {"messages": [QUESTION], "add_generation_prompt": True},
    ]
    template = compile_template(source)
    outcomes = [_outcome(template, special_tokens | sample) for sample in samples]
    if crash := next((outcome for outcome in outcomes if _is_crash(outcome)), None):
        raise ChatTemplateError(str(crash))
    if prompt := next((outcome for outcome in outcomes if isinstance(outcome, str)), None):
        return prompt
    # `allow_dropped` is no way to store a template.
    reason = str(outcomes[-1]).replace(WAYS_OUT, "").rstrip()
    raise ChatTemplateError(f"It renders none of the sample chats. {reason}")


def _outcome(template: "ChatTemplate", sample: dict[str, Any]) -> str | ChatTemplateError:
    """The sample's text, or else the mildest error."""
    from chat_templating.template.samples import DOCUMENTS, TOOLS

    # Named templates often work only with one of these.
    extras: list[dict[str, Any]] = [{}, {"tools": TOOLS}, {"documents": DOCUMENTS}]
    errors = []
    # Input that the template never reads is refused before it runs, which would hide a crash.
    for extra in (extra for extra in extras if extra.keys() <= template.variables):
        try:
            return template.render(**extra | sample, rearrange=False)
        except LimitError:
            raise
        except ChatTemplateError as error:
            errors.append(error)
    return min(errors, key=_is_crash)


def _is_crash(outcome: str | ChatTemplateError) -> bool:
    return isinstance(outcome, RenderError) and not isinstance(outcome, RefusedError)
