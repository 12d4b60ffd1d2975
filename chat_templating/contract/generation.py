"""The generation check: whether a model's weights know a format."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from chat_templating.contract.report import Difference, Report
from chat_templating.contract.roles import RolePatterns
from chat_templating.contract.subject import Subject
from chat_templating.contract.visible import visible
from chat_templating.conversation.generation import ModelRunner
from chat_templating.conversation.sequences import common_length, decoded
from chat_templating.errors import ChatTemplateError, import_extra
from chat_templating.template.samples import say

# A model that was trained on a header gives it nearly 0. Without training it costs several units per word.
MIN_HEADER_LOG_PROBABILITY = -4.0
# The second has no full stop, which invites a model that does not know the format to go on with it.
QUESTIONS = ("What is the capital of France?", "Say hello in one short sentence")
# These are plainly complete, because in some formats the header is also what ends the user's turn.
_COMPLETE_QUESTIONS = (QUESTIONS[0], "Name one primary colour.")
# A model that knows the header may reason first. For one that does not, a few tokens show what it does instead.
_LONG_RUN, _SHORT_RUN = 1024, 24
_SHOWN = 120


def header_log_probability(subject: Subject, model: Any) -> float | None:
    """Summed over the header's tokens, after a user turn; the mean of the questions. None where there is no header."""
    header = subject.turn_format.header
    prompts = [subject.probe(say("user", question), prompt=True) for question in _COMPLETE_QUESTIONS]
    if not header.strip() or not all(header in prompt for prompt in prompts):
        return None
    contexts = [prompt[: prompt.rindex(header)] for prompt in prompts]
    encoded = subject.encode([text for context in contexts for text in (context, context + header)])
    with _evaluating(model):
        scores = [_log_probability(model, *pair) for pair in zip(encoded[::2], encoded[1::2], strict=True)]
    return sum(scores) / len(scores)


def check_generation(subject: Subject, model: Any, report: Report) -> None:
    """Add to `report` what a short greedy run shows."""
    runner = ModelRunner(model)
    texts = [subject.probe(say("user", question), prompt=True) for question in QUESTIONS]
    prompts = subject.encode(texts)
    if fault := _unusable(prompts, subject, model):
        report.differences.append(fault)
        return
    score = header_log_probability(subject, model)
    knows_header = score is None or score >= MIN_HEADER_LOG_PROBABILITY
    header = visible(subject.turn_format.header)
    if not knows_header:
        expected = f"a log-probability of at least {MIN_HEADER_LOG_PROBABILITY:g} for {header}"
        cause = "The model does not expect this assistant header after a user turn: it learned another format, or none."
        report.differences.append(Difference("generation.header", expected, f"{score:.2f}", cause))
    elif score is not None:
        report.notes.append(f"The model gives the header {header} a log-probability of {score:.2f}.")
    for question, prompt in zip(QUESTIONS, prompts, strict=True):
        reply, stopped = _reply(subject, runner, prompt, _LONG_RUN if knows_header else _SHORT_RUN)
        if faults := list(_reply_faults(subject, question, reply, stopped)):
            report.differences += faults
            return
        report.notes.append(f"Asked {question!r}, the model answers {reply[-_SHOWN:]!r} and stops.")


def _unusable(prompts: list[list[int]], subject: Subject, model: Any) -> Difference | None:
    if not all(prompts):
        return Difference("generation", "a prompt", "none", "The template does not render a single user message.")
    size, needed = model.get_input_embeddings().num_embeddings, max(*map(max, prompts), *subject.codec.stop_token_ids)
    if needed >= size:
        cause = "The tokenizer has tokens that the model lacks: it is another model's, or the model was not resized."
        return Difference("generation.vocabulary", f"an embedding for id {needed}", f"{size} embeddings", cause)
    return None


def _reply(subject: Subject, runner: ModelRunner, prompt: list[int], budget: int) -> tuple[str, bool]:
    """The greedy reply without its end, and whether it came to one."""
    tokenizer, stop_ids = subject.tokenizer, subject.codec.stop_token_ids

    def has_ended(ids: list[int]) -> bool:
        return ids[-1] in stop_ids or any(stop in decoded(tokenizer, ids[-32:]) for stop in subject.turn_format.stops)

    context = runner.context_length(tokenizer)
    if context is not None and len(prompt) >= context:
        raise ChatTemplateError(f"The prompt has {len(prompt)} tokens, and the model's context only {context}.")
    greedy = {"do_sample": False, "num_beams": 1, "num_return_sequences": 1, "max_new_tokens": budget}
    with _evaluating(runner.model):
        ids = runner.generate(prompt, runner.completed(greedy, len(prompt), context, stop_ids, tokenizer), has_ended)
    reply = decoded(tokenizer, ids[:-1] if ids[-1] in stop_ids else ids)
    for stop in subject.turn_format.stops:
        reply = reply.partition(stop)[0]
    return reply.strip(), has_ended(ids)


def _reply_faults(subject: Subject, question: str, reply: str, stopped: bool) -> Iterator[Difference]:
    found = repr(reply[:_SHOWN])
    user_start = RolePatterns(subject).user_start.strip()
    if not reply:
        yield Difference("generation.answer", f"an answer to {question!r}", found, "The model ends its turn at once.")
    elif reply[0] in ".,;:?!" or reply.startswith(question) or (user_start and user_start in reply):
        cause = "The model goes on with the user's text, or writes the user's next turn, instead of answering."
        yield Difference("generation.answer", f"an answer to {question!r}", found, cause)
    if not stopped:
        ends = " or ".join(map(visible, subject.turn_format.stops)) or "EOS"
        yield Difference("generation.stop", f"a short reply, then {ends}", found, "The model does not end its turn.")


def _log_probability(model: Any, context: list[int], ids: list[int]) -> float:
    """Of the ids after `context`. A token that joins the two counts as one of them."""
    torch = import_extra("torch", "torch")
    if max(ids) >= model.get_input_embeddings().num_embeddings:
        raise ChatTemplateError(f"The model has no embedding for id {max(ids)}, so this is not its tokenizer.")
    start = max(common_length(context, ids), 1)
    inputs = torch.tensor([ids], device=model.device)
    with torch.no_grad():
        logits = model(input_ids=inputs).logits[0, start - 1 : -1].float()
    return logits.log_softmax(-1).gather(1, inputs[0, start:, None].to(logits.device)).sum().item()


@contextmanager
def _evaluating(model: Any) -> Iterator[None]:
    """Dropout would make the result vary, and a trainer that checks its model must get it back as it was."""
    training = [module for module in model.modules() if module.training]
    model.eval()
    try:
        yield
    finally:
        for module in training:
            module.training = True
