"""How much a model's weights expect a format's assistant header."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from chat_templating.analysis.model_format import ModelFormat
from chat_templating.conversation.sequences import common_length
from chat_templating.errors import ChatTemplateError, import_extra
from chat_templating.template.samples import QUESTION, say

if TYPE_CHECKING:
    from transformers import PreTrainedModel

# A model that was trained on a header gives it nearly 0. Without training it costs several units per word.
MIN_HEADER_LOG_PROBABILITY = -4.0
# These are plainly complete, because in some formats the header is also what ends the user's turn.
_COMPLETE_QUESTIONS = (QUESTION, say("user", "Name one primary colour."))


def header_log_probability(model_format: ModelFormat, model: "PreTrainedModel") -> float | None:
    """Summed over the header's tokens, after a user turn; the mean of the questions. None where there is no header."""
    header = model_format.turn_format.header
    prompts = [model_format.probe(question, prompt=True) for question in _COMPLETE_QUESTIONS]
    if not header.strip() or not all(header in prompt for prompt in prompts):
        return None
    contexts = [prompt[: prompt.rindex(header)] for prompt in prompts]
    encoded = model_format.encode([text for context in contexts for text in (context, context + header)])
    with evaluating(model):
        scores = [_log_probability(model, *pair) for pair in zip(encoded[::2], encoded[1::2], strict=True)]
    return sum(scores) / len(scores)


def _log_probability(model: "PreTrainedModel", context: list[int], ids: list[int]) -> float:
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
def evaluating(model: "PreTrainedModel") -> Iterator[None]:
    """Dropout would make the result vary, and a trainer that checks its model must get it back as it was."""
    training = [module for module in model.modules() if module.training]
    model.eval()
    try:
        yield
    finally:
        for module in training:
            module.training = True
