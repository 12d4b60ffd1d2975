"""Rules about BOS, markers and the end of turn."""

import re
from collections.abc import Iterator
from typing import Any

from chat_templating.contract.audit.findings import Example, Finding, Severity
from chat_templating.contract.audit.turns import EXCHANGE, PROMPT
from chat_templating.contract.roles import RolePatterns
from chat_templating.contract.subject import Subject
from chat_templating.contract.visible import visible
from chat_templating.storage.checkpoint import Checkpoint
from chat_templating.template.samples import QUESTION

_RUNS_ON = "Generation runs on past the reply until it reaches the length limit."


def beginning_of_sequence(subject: Subject) -> Iterator[Finding]:
    bos, text = subject.special_tokens.get("bos_token"), subject.probe(QUESTION, prompt=True)
    if not bos:
        return
    example = Example.of(subject, PROMPT)
    if re.match(rf"(\s*{re.escape(bos)}){{2}}", text):
        cost = "The model sees a start that it never saw in training, and answers worse."
        yield Finding("doubled-bos", "error", f"The template writes {bos} twice.", example, cost, "Write it once.")
    elif not _adds_bos(subject.tokenizer):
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


def _adds_bos(tokenizer: Any) -> bool:
    return tokenizer is not None and tokenizer.encode("a")[:1] == [tokenizer.bos_token_id]


def split_markers(subject: Subject) -> Iterator[Finding]:
    if subject.tokenizer is None:
        return
    roles = RolePatterns(subject)
    markers = subject.turn_format.units.markers(
        roles.before_question + roles.before_answer + subject.turn_format.generation_prompt
    )
    if not (split := [marker for marker in dict.fromkeys(markers) if not subject.is_one_token(marker)]):
        return
    message = f"These markers are not single tokens: {', '.join(split)}."
    cost = "A message can forge them, and each costs several tokens."
    severity: Severity = "warning"
    if subject.turn_format.stops and subject.turn_format.stops[0] in split:
        severity, cost = "error", f"No token ends the turn. {_RUNS_ON} {cost}"
    fix = "Use the tokenizer that the template was made for, or add the tokens and train. "
    fix += "A model that was trained with them as text needs no change."
    yield Finding("split-marker", severity, message, Example.of(subject, EXCHANGE), cost, fix)


def end_of_turn(subject: Subject, checkpoint: Checkpoint | None) -> Iterator[Finding]:
    def finding(severity: Severity, message: str, fix: str) -> Finding:
        return Finding("end-of-turn", severity, message, Example.of(subject, EXCHANGE), _RUNS_ON, fix)

    stops = subject.turn_format.stops
    # Only a vocabulary can tell whether a closing text that looks like no marker is a token.
    may_be_token = subject.tokenizer is None and any(stop in RolePatterns(subject).assistant_end for stop in stops)
    if not (may_be_token or any(map(subject.turn_format.units.is_marker, stops[:1]))):
        fix = "End each reply with {{ eos_token }} and train on that"
        fix += f", or generate with stop_strings=[{stops[0]!r}]." if stops else "."
        yield finding("warning", "No marker ends an assistant turn.", fix)
    elif subject.tokenizer is not None:
        place, stops_on = _configured_stops(subject, checkpoint)
        for stop in filter(subject.is_one_token, stops):
            if (token_id := subject.tokenizer.convert_tokens_to_ids(stop)) not in stops_on:
                what = "A turn" if stop == stops[0] else "A tool call"
                where = (
                    f"{place} stops on {stops_on}" if place else f"EOS is {stops_on} and no config names other stops"
                )
                fix = f"Add {token_id} to eos_token_id in generation_config.json, or pass tok.stop_token_ids."
                severity: Severity = "error" if place and stop == stops[0] else "warning"
                yield finding(severity, f"{what} ends with {visible(stop)} (id {token_id}), but {where}.", fix)


def _configured_stops(subject: Subject, checkpoint: Checkpoint | None) -> tuple[str | None, list[Any]]:
    """The file that `generate` takes its stops from, and their ids. With no such file, the tokenizer's EOS."""
    for file in ("generation_config.json", "config.json"):
        if checkpoint is not None and (config := checkpoint.json(file)):
            nested = config.get("text_config")
            ids = config.get("eos_token_id", nested.get("eos_token_id") if isinstance(nested, dict) else None)
            # A config.json leaves out the values that are its class's defaults.
            if ids is not None or file != "config.json":
                return file, ids if isinstance(ids, list) else [ids] * (ids is not None)
    return None, [subject.tokenizer.eos_token_id]
