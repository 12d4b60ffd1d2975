"""Rules about BOS, markers and the end of turn."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from chat_templating.analysis.audit.findings import Example, Finding, Severity
from chat_templating.analysis.audit.turns import EXCHANGE, PROMPT
from chat_templating.analysis.model_format import ModelFormat
from chat_templating.analysis.role_patterns import RolePatterns
from chat_templating.analysis.visible import visible
from chat_templating.encoding.checkpoint_stops import GENERATION_CONFIG, MODEL_CONFIG, stops_listed_in
from chat_templating.storage.checkpoint import Checkpoint
from chat_templating.template.samples import QUESTION

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_RUNS_ON = "Generation runs on past the reply until it reaches the length limit."


def beginning_of_sequence(model_format: ModelFormat) -> Iterator[Finding]:
    bos, text = model_format.special_tokens.get("bos_token"), model_format.probe(QUESTION, prompt=True)
    if not bos:
        return
    example = Example.of(model_format, PROMPT)
    if re.match(rf"(\s*{re.escape(bos)}){{2}}", text):
        cost = "The model sees a start that it never saw in training, and answers worse."
        yield Finding("doubled-bos", "error", f"The template writes {bos} twice.", example, cost, "Write it once.")
    elif not _adds_bos(model_format.tokenizer) or (model_format.processor and not text.startswith(bos)):
        # A processor adds the BOS that its template lacks.
        return
    elif text.startswith(bos):
        message = f"The template writes {bos}, and the tokenizer adds it too."
        cost = "With plain transformers, tokenizing the rendered text gives two. Our tokenizers give one."
        fix = "There, pass add_special_tokens=False."
        yield Finding("doubled-bos", "note", message, example, cost, fix)
    else:
        message = f"The tokenizer starts every text with {bos}, but a chat does not start with it."
        cost = "If the model was trained with it, answers get worse. Tokenizing the rendered text gives other ids."
        fix = "Start the template with {{ bos_token }}, unless the model was trained without it."
        yield Finding("missing-bos", "warning", message, example, cost, fix)


def _adds_bos(tokenizer: "PreTrainedTokenizerBase | None") -> bool:
    return tokenizer is not None and tokenizer.encode("a")[:1] == [tokenizer.bos_token_id]


def split_markers(model_format: ModelFormat) -> Iterator[Finding]:
    if model_format.tokenizer is None:
        return
    roles = RolePatterns(model_format)
    markers = model_format.turn_format.units.markers(
        roles.before_question + roles.before_answer + model_format.turn_format.generation_prompt
    )
    if not (split := [marker for marker in dict.fromkeys(markers) if not model_format.is_one_token(marker)]):
        return
    message = f"These markers are not single tokens: {', '.join(split)}."
    cost = "A message can forge them, and each costs several tokens."
    severity: Severity = "warning"
    if model_format.turn_format.stops and model_format.turn_format.stops[0] in split:
        severity, cost = "error", f"No token ends the turn. {_RUNS_ON} {cost}"
    fix = "Use the tokenizer that the template was made for, or add the tokens and train. "
    fix += "A model that was trained with them as text needs no change."
    yield Finding("split-marker", severity, message, Example.of(model_format, EXCHANGE), cost, fix)


def end_of_turn(model_format: ModelFormat, checkpoint: Checkpoint | None) -> Iterator[Finding]:
    def finding(severity: Severity, message: str, fix: str) -> Finding:
        return Finding("end-of-turn", severity, message, Example.of(model_format, EXCHANGE), _RUNS_ON, fix)

    stops = model_format.turn_format.stops
    # Only a vocabulary can tell whether a closing text that looks like no marker is a token.
    may_be_token = model_format.tokenizer is None and any(
        stop in RolePatterns(model_format).assistant_end for stop in stops
    )
    if not (may_be_token or any(map(model_format.turn_format.units.is_marker, stops[:1]))):
        fix = "End each reply with {{ eos_token }} and train on that"
        fix += f", or generate with stop_strings=[{stops[0]!r}]." if stops else "."
        yield finding("warning", "No marker ends an assistant turn.", fix)
    elif model_format.tokenizer is not None:
        place, stops_on = _configured_stops(model_format.tokenizer, checkpoint)
        for stop in filter(model_format.is_one_token, stops):
            token_id = model_format.tokenizer.convert_tokens_to_ids(stop)
            # After the others, a reply may go on.
            if token_id in model_format.stop_token_ids and token_id not in stops_on:
                what = "A turn" if stop == stops[0] else "A tool call"
                where = (
                    f"{place} stops on {stops_on}" if place else f"EOS is {stops_on} and no config names other stops"
                )
                fix = f"Add {token_id} to eos_token_id in generation_config.json, or pass tok.stop_token_ids."
                severity: Severity = "error" if place and stop == stops[0] else "warning"
                yield finding(severity, f"{what} ends with {visible(stop)} (id {token_id}), but {where}.", fix)


def _configured_stops(
    tokenizer: "PreTrainedTokenizerBase", checkpoint: Checkpoint | None
) -> tuple[str | None, list[int]]:
    """The file that `generate` takes its stops from, and their ids. With no such file, the tokenizer's EOS."""
    if checkpoint is not None:
        if checkpoint.json(GENERATION_CONFIG):
            return GENERATION_CONFIG, stops_listed_in(checkpoint, GENERATION_CONFIG) or []
        # A config.json leaves out the values that are its class's defaults.
        if (ids := stops_listed_in(checkpoint, MODEL_CONFIG)) is not None:
            return MODEL_CONFIG, ids
    return None, [tokenizer.eos_token_id]
