"""The generation check: whether a model's weights know a format."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from chat_templating.analysis.likelihood import MIN_HEADER_LOG_PROBABILITY, evaluating, header_log_probability
from chat_templating.analysis.model_format import ModelFormat
from chat_templating.analysis.report import Difference, Report
from chat_templating.analysis.role_patterns import RolePatterns
from chat_templating.analysis.visible import visible
from chat_templating.conversation.generation import ModelRunner
from chat_templating.encoding.stops import template_stop_ids
from chat_templating.errors import ChatTemplateError
from chat_templating.replies.ids import decoded
from chat_templating.template.samples import say

if TYPE_CHECKING:
    from transformers import PreTrainedModel

# The second has no full stop, which invites a model that does not know the format to go on with it.
QUESTIONS = ("What is the capital of France?", "Say hello in one short sentence")
# A model that knows the header may reason first. For one that does not, a few tokens show what it does instead.
_LONG_RUN, _SHORT_RUN = 1024, 24
_SHOWN = 120


def check_generation(model_format: ModelFormat, model: "PreTrainedModel", report: Report) -> None:
    """Add to `report` what a short greedy run shows."""
    runner = ModelRunner(model)
    texts = [model_format.probe(say("user", question), prompt=True) for question in QUESTIONS]
    prompts = model_format.encode(texts)
    if fault := _unusable(prompts, model_format, model):
        report.differences.append(fault)
        return
    score = header_log_probability(model_format, model)
    knows_header = score is None or score >= MIN_HEADER_LOG_PROBABILITY
    header = visible(model_format.turn_format.header)
    if not knows_header:
        expected = f"a log-probability of at least {MIN_HEADER_LOG_PROBABILITY:g} for {header}"
        cause = "The model does not expect this assistant header after a user turn: it learned another format, or none."
        report.differences.append(Difference("generation.header", expected, f"{score:.2f}", cause))
    elif score is not None:
        report.notes.append(f"The model gives the header {header} a log-probability of {score:.2f}.")
    for question, prompt in zip(QUESTIONS, prompts, strict=True):
        reply, stopped = _reply(model_format, runner, prompt, _LONG_RUN if knows_header else _SHORT_RUN)
        if faults := list(_reply_faults(model_format, question, reply, stopped)):
            report.differences += faults
            return
        report.notes.append(f"Asked {question!r}, the model answers {reply[-_SHOWN:]!r} and stops.")


def _unusable(prompts: list[list[int]], model_format: ModelFormat, model: "PreTrainedModel") -> Difference | None:
    if not all(prompts):
        return Difference("generation", "a prompt", "none", "The template does not render a single user message.")
    size, needed = (
        model.get_input_embeddings().num_embeddings,
        max(*map(max, prompts), *template_stop_ids(model_format.codec)),
    )
    if needed >= size:
        cause = "The tokenizer has tokens that the model lacks: it is another model's, or the model was not resized."
        return Difference("generation.vocabulary", f"an embedding for id {needed}", f"{size} embeddings", cause)
    return None


def _reply(model_format: ModelFormat, runner: ModelRunner, prompt: list[int], budget: int) -> tuple[str, bool]:
    """The greedy reply without its end, and whether it came to one."""
    tokenizer, stop_ids = model_format.tokenizer, model_format.stop_token_ids

    def has_ended(ids: list[int]) -> bool:
        return ids[-1] in stop_ids or any(
            stop in decoded(tokenizer, ids[-32:]) for stop in model_format.turn_format.stops
        )

    context = runner.context_length(tokenizer)
    if context is not None and len(prompt) >= context:
        raise ChatTemplateError(f"The prompt has {len(prompt)} tokens, and the model's context only {context}.")
    greedy = {"do_sample": False, "num_beams": 1, "num_return_sequences": 1, "max_new_tokens": budget}
    with evaluating(runner.model):
        ids = runner.generate(prompt, runner.completed(greedy, len(prompt), context, stop_ids, tokenizer), has_ended)
    reply = decoded(tokenizer, ids[:-1] if ids[-1] in stop_ids else ids)
    for stop in model_format.turn_format.stops:
        reply = reply.partition(stop)[0]
    return reply.strip(), has_ended(ids)


def _reply_faults(model_format: ModelFormat, question: str, reply: str, stopped: bool) -> Iterator[Difference]:
    found = repr(reply[:_SHOWN])
    user_start = RolePatterns(model_format).user_start.strip()
    if not reply:
        yield Difference("generation.answer", f"an answer to {question!r}", found, "The model ends its turn at once.")
    elif reply[0] in ".,;:?!" or reply.startswith(question) or (user_start and user_start in reply):
        cause = "The model goes on with the user's text, or writes the user's next turn, instead of answering."
        yield Difference("generation.answer", f"an answer to {question!r}", found, cause)
    if not stopped:
        ends = " or ".join(map(visible, model_format.turn_format.stops)) or "EOS"
        yield Difference("generation.stop", f"a short reply, then {ends}", found, "The model does not end its turn.")
