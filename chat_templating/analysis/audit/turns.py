"""Rules about whether a model sees the same text in training, in a prompt and in the next prompt."""

import re
from collections.abc import Iterator

from chat_templating.analysis.audit.findings import Example, Finding, Severity
from chat_templating.analysis.first_difference import text_difference
from chat_templating.analysis.model_format import ModelFormat
from chat_templating.analysis.role_patterns import RolePatterns
from chat_templating.analysis.visible import visible
from chat_templating.messages import Json
from chat_templating.template.markers import common_start
from chat_templating.template.profile.probes import after
from chat_templating.template.samples import ANSWER, FOLLOW_UP, QUESTION, REASONED_ANSWER, SYSTEM, TWO_TURNS, SampleChat

PROMPT = SampleChat("", [QUESTION], True)
EXCHANGE = SampleChat("", [QUESTION, ANSWER])
_ASKED, _ANSWERED, _THOUGHT = QUESTION["content"], ANSWER["content"], REASONED_ANSWER["reasoning_content"]
_UNSEEN = "The model is prompted with text that it never saw in training, and answers worse."
_INDENTATION = re.compile(r"^(?: {2}|\t)[ \t]*", re.MULTILINE)
_INDENTED_OUTPUT = re.compile(r"^[ \t]+(?=\{\{)", re.MULTILINE)


def generation_prompt(model_format: ModelFormat) -> Iterator[Finding]:
    def finding(severity: Severity, message: str, cost: str, fix: str) -> Finding:
        return Finding("generation-prompt", severity, message, Example.of(model_format, PROMPT), cost, fix)

    header = RolePatterns(model_format).assistant_start
    lead, headers = _lead_and_headers(model_format)
    unwritten = min((text[len(lead) :] for text in headers if text.startswith(lead)), key=len, default=None)
    if header.strip() and not model_format.turn_format.generation_prompt:
        message = f"add_generation_prompt has no effect, but replies start with {visible(header)}."
        cost = "The model gets no cue to answer, and may go on with the user's text."
        yield finding("error", message, cost, "Write the header under {% if add_generation_prompt %}.")
    elif unwritten is None and not header.strip() and lead.strip() == model_format.special_tokens.get("eos_token"):
        cost = "An encoder-decoder model expects that. A causal model takes it for the end of the text."
        yield finding("warning", "A prompt ends with EOS and no header.", cost, "For a causal model, add a header.")
    elif unwritten is None:
        message = f"A prompt ends with {visible(lead)}, but in training a reply follows {visible(headers[0])}."
        if _opens_a_block(model_format, lead, headers[0]):
            cost = "Rows rendered for training lack the block that the prompt opens."
            yield finding("warning", message, cost, "When you fine-tune, keep that block in the replies.")
        else:
            yield finding("error", message, _UNSEEN, "Make the generation prompt the same text as the header.")
    elif unwritten.strip(" "):
        message = f"The prompt stops before the header does, so the model itself writes {visible(unwritten)}."
        cost = "That text may show at the start of each reply, and a prefill must include it."
        fix = "Add it to the generation prompt, unless the model is meant to choose there."
        yield finding("note" if unwritten.strip() else "warning", message, cost, fix)
    elif model_format.tokenizer is not None and _ends_inside_a_token(model_format):
        message = "The prompt ends inside a token: in training, its last characters join the reply's first word."
        yield finding("warning", message, _UNSEEN, "Leave the trailing space out of the generation prompt.")


def _lead_and_headers(model_format: ModelFormat) -> tuple[str, list[str]]:
    """What follows the question in a prompt, and what does so before each kind of reply in training."""
    lead = after(model_format.probe(QUESTION, prompt=True), _ASKED)
    texts = [model_format.probe(QUESTION, *rest) for rest in ([ANSWER], [ANSWER, FOLLOW_UP], [REASONED_ANSWER])]
    headers = [after(text, _ASKED, _ANSWERED).partition(_THOUGHT)[0] for text in texts if text]
    added = model_format.turn_format.generation_prompt
    closing = lead.removesuffix(added)
    if added and added in headers[0] and not headers[0].startswith(closing.rstrip()):
        # The template writes instructions of its own after the last message, whoever sent that.
        return added, [text[text.rfind(added) :] for text in headers if added in text]
    return lead, headers


def _opens_a_block(model_format: ModelFormat, lead: str, header: str) -> bool:
    """Whether the prompt is the whole header and then a marker, as reasoning models have it."""
    units = model_format.turn_format.units
    shared = len("".join(common_start(units.split(lead), units.split(header))))
    extra, rest = units.markers(lead[shared:]), header[shared:]
    return bool(extra) and not set(extra) & set(model_format.turn_format.ends) and (not rest or extra[0] in rest)


def _ends_inside_a_token(model_format: ModelFormat) -> bool:
    prompt, whole = model_format.probe(QUESTION, prompt=True), model_format.probe(QUESTION, ANSWER)
    prompt_ids, whole_ids = model_format.encode([prompt, whole])
    return whole.startswith(prompt) and whole_ids[: len(prompt_ids)] != prompt_ids


def dangling_header(model_format: ModelFormat) -> Iterator[Finding]:
    before = RolePatterns(model_format).before_answer
    tail = after(model_format.probe(QUESTION, ANSWER), _ANSWERED)
    if len(model_format.turn_format.units.visible(before)) > 1 and tail.rstrip().endswith(before.strip()):
        message = "The template writes the generation prompt even when add_generation_prompt is false."
        cost, fix = "Each training row ends in a header with no reply.", "Put it under {% if add_generation_prompt %}."
        yield Finding("generation-prompt", "error", message, Example.of(model_format, EXCHANGE), cost, fix)


def rewritten_history(model_format: ModelFormat) -> Iterator[Finding]:
    for messages in ([QUESTION, ANSWER], [SYSTEM, QUESTION, ANSWER], [QUESTION, REASONED_ANSWER]):
        following = SampleChat("", [*messages, FOLLOW_UP], True)
        later = model_format.text(following, allow_dropped=True)
        for earlier in _seen_by_the_model(model_format, messages) if later else ():
            if later and not later.startswith(earlier):
                change = text_difference("", earlier, later, "")
                message = f"The next turn rewrites this one: {change.expected} becomes {change.found}."
                cost = "Cached prefixes are lost, and a chat trained as one row differs from what the model saw."
                fix = "If that is meant, as it is for past reasoning, train on one row per assistant turn."
                yield Finding("rewritten-history", "warning", message, Example.of(model_format, following), cost, fix)
                return


def _seen_by_the_model(model_format: ModelFormat, messages: list[Json]) -> list[str]:
    """The prompt as far as the question, and the whole exchange as far as the first thing after the reply."""
    prompt, exchange = model_format.probe(*messages[:-1], prompt=True), model_format.probe(*messages)
    tail = after(exchange, _ANSWERED)
    end = "".join(model_format.turn_format.units.visible(tail)[:1])
    return [
        prompt.removesuffix(after(prompt, _ASKED)),
        exchange.removesuffix(tail) + "".join(tail.partition(end)[:2] if end else ()),
    ]


def leaked_indentation(model_format: ModelFormat) -> Iterator[Finding]:
    """Indentation has leaked if the text changes when the source is written without it."""
    source = model_format.template_for().source
    without = model_format.with_template(_INDENTED_OUTPUT.sub(_unless_one_space, source))
    plain = [PROMPT, EXCHANGE, SampleChat("", [SYSTEM, *TWO_TURNS])]
    leaky = next(
        (
            chat
            for chat in plain
            if model_format.text(chat, allow_dropped=True) != without.text(chat, allow_dropped=True)
        ),
        None,
    )
    if leaky is None and _is_indented(model_format):
        leaky = (
            None
            if _is_indented(model_format.with_template(_INDENTATION.sub("", source)))
            else SampleChat("", TWO_TURNS)
        )
    if leaky is not None:
        message = "The indentation of the template's source ends up in the prompt."
        fix = "Open each indented output with {{- instead of {{, or remove the indentation."
        yield Finding("leaked-indentation", "error", message, Example.of(model_format, leaky), _UNSEEN, fix)


def _unless_one_space(indentation: re.Match[str]) -> str:
    """Some formats put one space before a message's text."""
    return " " if indentation[0] == " " else ""


def _is_indented(model_format: ModelFormat) -> bool:
    """Only between turns, because a built-in system prompt may hold an indented list."""
    roles = RolePatterns(model_format)
    return any(_INDENTATION.search(gap.partition("\n")[2]) for gap in (roles.before_answer, roles.before_question))
