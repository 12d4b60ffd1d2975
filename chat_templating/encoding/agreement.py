"""The pipelines and texts on which fastokens does what `tokenizers` does, as the source of both shows.

Whatever is not listed here goes to `tokenizers`.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from tokenizers import Tokenizer, models, pre_tokenizers

from chat_templating.encoding.added_tokens import AddedTokens
from chat_templating.encoding.pipeline import Step, steps_of

_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER, _NOT_HAN = r"\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}", r"\p{Ll}\p{Lm}\p{Lo}\p{M}", r"&&[^\p{Han}]"


def _cased_words(suffix: str = "", only: str = "") -> str:
    upper, lower = f"[{_UPPER}{only}]", f"[{_LOWER}{only}]"
    return f"{_LEAD}{upper}*{lower}+{suffix}|{_LEAD}{upper}+{lower}*{suffix}"


# The splits for which fastokens has a scanner written by hand. It runs any other on PCRE2.
SCANNED_SPLITS = (
    [rf"{_CONTRACTION}|{_LEAD}\p{{L}}+|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{_SPACES}"],
    [rf"{_CONTRACTION}|{_LEAD}\p{{L}}+|\p{{N}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{_SPACES}"],
    [rf"{_CONTRACTION}|{_LEAD}[\p{{L}}\p{{M}}]+|\p{{N}}| ?[^\s\p{{L}}\p{{M}}\p{{N}}]+[\r\n]*|{_SPACES}"],
    [rf"{_cased_words()}|\p{{N}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}"],
    [rf"{_cased_words(_CONTRACTION + '?')}|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}"],
    [
        rf"[\p{{Han}}]+|{_cased_words(_CONTRACTION + '?', _NOT_HAN)}|\p{{N}}{{1,3}}"
        rf"| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{_SPACES}"
    ],
    [
        r"\p{N}{1,3}",
        "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
        "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+"
        "| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+",
    ],
)

# The syntax that PCRE2 and Oniguruma read alike. It lacks `\b`, `\w`, anchors, scripts, flags and nested classes.
_ESCAPE = r"\\(?:[rntsSd]|p\{(?:L[ultmo]?|[MNPS])\}|[!-/:-@\[-`{-~])"
_CLASS = rf"\[\^?+(?:{_ESCAPE}|(?!&&)[^\\\[\]])++\]"
_ATOM = rf"{re.escape(_CONTRACTION)}|{_ESCAPE}|{_CLASS}|[^\\\[\](){{}}.^$*+?|]"
_SOME, _MAYBE = r"(?:\+|\{[1-9](?:,[1-9])?\})?", r"[?*]"
# Each alternative takes at least one character.
_ALTERNATIVE = rf"(?:(?:{_ATOM}){_MAYBE})*+(?:{_ATOM}){_SOME}(?:(?:{_ATOM})(?:{_MAYBE}|{_SOME}))*+(?:\(\?!\\S\))?"
_PORTABLE = re.compile(rf"{_ALTERNATIVE}(?:\|{_ALTERNATIVE})*")
# A long s is an "s" to Oniguruma's `(?i:)` and not to the scanners. A Mongolian vowel separator is PCRE2's `\s` alone.
_LONG_S, _VOWEL_SEPARATOR = "\u017f", "\u180e"
# From 64 KiB on, fastokens gives parts of a text to PCRE2 apart, and assumes that no match looks far ahead.
_MAX_PCRE2_CHARACTERS = 16_000
_BYTE_TOKEN = re.compile(rb"<0x[0-9A-F]{2}>")


@dataclass
class Plan:
    """A pipeline as fastokens is to get it, and the texts that it must not get."""

    normalizers: list[Step]
    pre_tokenizers: list[Step] = field(default_factory=list)
    doubtful_characters: tuple[str, ...] = ()
    # The most characters between two added tokens.
    longest_stretch: int | None = None
    # Metaspace's mark where it goes before the first piece alone, which fastokens cannot do.
    first_space: str = ""


def plan_for(backend: Tokenizer, added: AddedTokens) -> Plan | None:
    """None where the two might differ on ordinary text."""
    model = backend.model
    if not isinstance(model, models.BPE) or model.dropout:
        return None
    if model.continuing_subword_prefix or model.end_of_word_suffix:
        return None
    normalizers, steps = steps_of(backend.normalizer), steps_of(backend.pre_tokenizer)
    if not all(map(_normalizes_alike, normalizers)) or not _stay_distinct(backend, added):
        return None
    if steps and steps[-1]["type"] == "ByteLevel":
        return _byte_level_plan(normalizers, steps)
    return _character_level_plan(normalizers, steps, added) if model.byte_fallback else None


def merges_alike(backend: Tokenizer, plan: Plan, serialized_model: bytes) -> bool:
    """fastokens takes two short cuts, which hold for every vocabulary that was trained and not edited."""
    model = backend.model
    characters: set[str] = set()
    for token_id in range(backend.get_vocab_size(with_added_tokens=False)):
        characters.update(model.id_to_token(token_id) or "")
    if plan.pre_tokenizers:
        characters.intersection_update(pre_tokenizers.ByteLevel.alphabet())
    # It takes a word that is an entry as it stands, even if no merge could make it of unknown characters.
    if any(model.token_to_id(character) is None for character in characters):
        return False
    if plan.pre_tokenizers:
        return True
    # It splits between characters that no entry joins, so none may be dropped, and no merge may take a byte's token.
    lacking = [byte for byte in range(256) if model.token_to_id(f"<0x{byte:02X}>") is None]
    are_covered = all(byte < 128 and chr(byte) in characters for byte in lacking)
    return are_covered and len(_BYTE_TOKEN.findall(serialized_model)) == 256 - len(lacking)


def serialized(plan: Plan, added: AddedTokens, serialized_model: bytes) -> str:
    flags = ("content", "single_word", "lstrip", "rstrip", "normalized", "special")
    tokens = [{"id": at} | {flag: getattr(token, flag) for flag in flags} for at, token in added.by_id.items()]
    normalizer, steps = {"type": "Sequence", "normalizers": plan.normalizers}, plan.pre_tokenizers
    # Without a normalizer, even an empty one, fastokens matches all added tokens in one round instead of two.
    needs_normalizer = plan.normalizers or any(token.normalized for token in added.by_id.values())
    rest = {
        "added_tokens": tokens,
        "normalizer": normalizer if needs_normalizer else None,
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps} if len(steps) > 1 else next(iter(steps), None),
    }
    return (b'{"model":%s,%s' % (serialized_model, json.dumps(rest).encode()[1:])).decode()


def _normalizes_alike(step: Step) -> bool:
    match step:
        case {"type": "NFC"}:
            return True
        case {"type": "Prepend", "prepend": written} | {
            "type": "Replace",
            "pattern": {"String": " "},
            "content": written,
        }:
            return written in (" ", "▁")
    return False


def _stay_distinct(backend: Tokenizer, added: AddedTokens) -> bool:
    """Of two added tokens that normalize to one text, either may win."""
    normalize = str if backend.normalizer is None else backend.normalizer.normalize_str
    forms = [normalize(token.content) for token in added.by_id.values() if token.normalized]
    return len(set(forms)) == len(forms)


def _byte_level_plan(normalizers: list[Step], steps: list[Step]) -> Plan | None:
    *splits, byte_level = steps
    patterns = [step["pattern"].get("Regex", "") for step in splits if step["type"] == "Split"]
    if _is_scanned(splits, patterns, byte_level):
        return Plan(normalizers, steps, (_LONG_S,))
    if any(step["type"] not in ("Split", "Digits") for step in splits) or not all(map(_PORTABLE.fullmatch, patterns)):
        return None
    # Inverting changes nothing here, but keeps fastokens from reusing the matches of an earlier text that began alike.
    splits = [step | {"invert": True} if step.get("behavior") == "Isolated" else step for step in splits]
    doubtful = (_LONG_S, _VOWEL_SEPARATOR) if patterns else ()
    return Plan(normalizers, [*splits, byte_level], doubtful, _MAX_PCRE2_CHARACTERS if patterns else None)


def _is_scanned(splits: Sequence[Step], patterns: list[str], byte_level: Step) -> bool:
    if patterns not in SCANNED_SPLITS or len(patterns) < len(splits):
        return False
    ways = [("Isolated", False), ("Removed", True)] if len(splits) == 1 else [("Isolated", False)]
    keeps_matches = all((step["behavior"], step["invert"]) in ways for step in splits)
    return keeps_matches and not byte_level["use_regex"] and not byte_level["add_prefix_space"]


def _character_level_plan(normalizers: list[Step], steps: list[Step], added: AddedTokens) -> Plan | None:
    match steps:
        case []:
            return Plan(normalizers)
        case [{"type": "Split", "pattern": {"String": " "}, "invert": False}] if normalizers[-1:] == [spaces_to("▁")]:
            # No space is left to split at.
            return Plan(normalizers)
        case [{"type": "Metaspace", "replacement": "▁", "split": False, "prepend_scheme": scheme}] if not normalizers:
            return _metaspace_plan(scheme, added)
    return None


def _metaspace_plan(scheme: str, added: AddedTokens) -> Plan | None:
    """fastokens has no Metaspace. A normalizer does the same, unless it changes how added tokens are matched."""
    normalized = [token for token in added.by_id.values() if token.normalized]
    if any(token.lstrip or token.rstrip or {" ", "▁"} & set(token.content) for token in normalized):
        return None
    if scheme == "always":
        one_space_first = {"type": "Replace", "pattern": {"Regex": r"\A▁?"}, "content": "▁"}
        return None if normalized else Plan([spaces_to("▁"), one_space_first])
    if scheme == "never":
        return Plan([spaces_to("▁")])
    return None if any(text[0] == " " for text in added.ids) else Plan([spaces_to("▁")], first_space="▁")


def spaces_to(content: str) -> Step:
    return {"type": "Replace", "pattern": {"String": " "}, "content": content}
