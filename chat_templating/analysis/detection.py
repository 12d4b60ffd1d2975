"""`detect`: which built-in format a checkpoint was trained on, if any."""

import os
import shlex
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

from chat_templating.analysis.likelihood import MIN_HEADER_LOG_PROBABILITY, header_log_probability
from chat_templating.analysis.model_format import ModelFormat
from chat_templating.analysis.sources import NameOrTokenizer
from chat_templating.formats import FORMAT_NAMES, Format, get_format
from chat_templating.loading import load_tokenizer
from chat_templating.storage.origin import origin_of
from chat_templating.storage.sources import FORMAT_PREFIX

if TYPE_CHECKING:
    from transformers import PreTrainedModel


@dataclass(frozen=True)
class Candidate:
    """A built-in format, and its control tokens that the vocabulary has and lacks."""

    format: str
    tokens_found: list[str]
    tokens_missing: list[str]
    header_log_probability: float | None
    fits: bool

    def row(self) -> str:
        total = len(self.tokens_found) + len(self.tokens_missing)
        tokens = f"{len(self.tokens_found)} of {total}" if total else "has none"
        score = "-" if self.header_log_probability is None else f"{self.header_log_probability:.2f}"
        return f"{self.format:<19}{tokens:<16}{score:>22}  {'fits' if self.fits else ''}".rstrip()


@dataclass(frozen=True)
class Detection:
    """`ranking` holds every built-in format, best first."""

    name: str
    ranking: list[Candidate]
    used_weights: bool
    has_template: bool
    revision: str | None
    subfolder: str | None = None

    @property
    def best(self) -> str | None:
        """The format's name, or None if none fits."""
        return self.ranking[0].format if self.ranking[0].fits else None

    @property
    def command(self) -> str | None:
        """What stores the best format with the checkpoint."""
        if self.best is None:
            return None
        is_folder = os.path.isdir(self.name)
        # A folder that has the format's name would be taken for the template.
        template = FORMAT_PREFIX + self.best if os.path.exists(self.best) else self.best
        place = os.path.join(os.curdir, self.name) if self.name.startswith("-") else self.name
        words = ["set", place, template] if is_folder else ["push", place, template, "--pr"]
        words += ["--revision", self.revision] if self.revision else []
        words += ["--subfolder", self.subfolder] if self.subfolder else []
        words += ["--allow-missing-tokens"] if self.ranking[0].tokens_missing else []
        return shlex.join(["chat-templating", *words])

    def to_dict(self) -> dict[str, Any]:
        return {"best": self.best, "command": self.command, **asdict(self)}

    def __str__(self) -> str:
        heading = f"{'format':<19}{'control tokens':<16}{'header log-probability':>22}"
        return "\n".join([heading, *(candidate.row() for candidate in self.ranking), "", *self._verdict()])

    def _verdict(self) -> list[str]:
        lines = [f"{self.name} already has a template, which this ignores."] if self.has_template else []
        if self.best is None and self.used_weights:
            return [*lines, "Result: none fits. This is a base model, or it was trained on a format of its own."]
        if self.best is None:
            return [*lines, "Result: none fits the vocabulary. Only the weights (--weights) show a plain-text format."]
        if others := [candidate.format for candidate in self.ranking[1:] if candidate.fits]:
            lines.append(f"The evidence also allows {', '.join(others)}. Check the model's card.")
        if not self.used_weights:
            lines.append("A base model can have these tokens too. The weights (--weights) tell the two apart.")
        return [*lines, f"Result: {self.best} fits. Nothing was changed. To store it, run:", f"  {self.command}"]


def detect(tok: NameOrTokenizer, model: "PreTrainedModel | None" = None) -> Detection:
    """Rank the built-in formats by the vocabulary and, with `model`, by how likely it finds each assistant header."""
    model_format = ModelFormat.of(load_tokenizer(tok))
    if model is not None:
        # It needs torch, which the vocabulary's evidence does without.
        from chat_templating.conversation.generation import ModelRunner

        ModelRunner(model)  # Refuses what is no causal language model.
    candidates = [_weigh(get_format(name), model_format, model) for name in FORMAT_NAMES]
    origin = origin_of(model_format.tokenizer)
    return Detection(
        model_format.name,
        sorted(candidates, key=_rank),
        used_weights=model is not None,
        has_template=bool(model_format.templates),
        revision=origin.branch if origin and origin.branch != "main" else None,
        subfolder=origin.subfolder or None if origin else None,
    )


def _weigh(entry: Format, model_format: ModelFormat, model: "PreTrainedModel | None") -> Candidate:
    found = [token for token in entry.control_tokens if model_format.is_one_token(token)]
    missing = [token for token in entry.control_tokens if token not in found]
    by_vocabulary = Candidate(entry.name, found, missing, None, bool(found) and not missing)
    if model is None:
        return by_vocabulary
    score = header_log_probability(model_format.with_template(entry.source), model)
    return replace(
        by_vocabulary, header_log_probability=score, fits=score is not None and score >= MIN_HEADER_LOG_PROBABILITY
    )


def _rank(candidate: Candidate) -> tuple[Any, ...]:
    """Formats can share a header, so among those that fit, the vocabulary decides first."""
    found, missing = len(candidate.tokens_found), len(candidate.tokens_missing)
    vocabulary = (-found / max(found + missing, 1), missing, -found)
    score = candidate.header_log_probability
    likelihood = (score is None, -(score or 0))
    return (False, vocabulary, likelihood) if candidate.fits else (True, likelihood, vocabulary)
