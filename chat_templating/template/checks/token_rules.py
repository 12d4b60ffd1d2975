"""Which control tokens a reply or a system message may hold as tokens."""

import re
from collections.abc import Sequence
from functools import cached_property

from chat_templating.engine import Program
from chat_templating.template.profile import Profile, TurnFormat
from chat_templating.template.profile.reasoning import REASONING_NAME
from chat_templating.template.profile.stops import stop_texts

# Of a token, or of the tokenizer's attribute for it. Vocabularies hold such tokens even where no template writes them.
_MEDIUM_OR_BOUNDARY_NAME = re.compile(
    r"image|img|vision|video|audio|media|(end|begin|start)[\W_]*of[\W_]*(text|sentence|sequence|turn|prompt|message)"
    r"|(?<![a-z])(bos|eos|eot|eom|eod|unk|sep|cls|pad|mask|[be]o[iav])(?![a-z])|^</?s>$",
    re.IGNORECASE,
)
_REPLY_MARKER_NAME = re.compile("think|thought|reason|tool", re.IGNORECASE)


class TokenRules:
    def __init__(
        self,
        program: Program,
        profile: Profile,
        turn_format: TurnFormat,
        special_tokens: dict[str, str],
        declared: Sequence[str] | None,
    ) -> None:
        """`declared` is the tokenizer's `chat_control_tokens`."""
        self._program, self._profile, self._format = program, profile, turn_format
        self._special_tokens, self._declared = special_tokens, declared

    @cached_property
    def _reserved(self) -> str:
        """Text that holds each token which opens, ends or quotes something, or stands for a medium."""
        turn_format, special = self._format, self._special_tokens
        named = [token for name, token in special.items() if _MEDIUM_OR_BOUNDARY_NAME.search(name)]
        stops = stop_texts(self._program, self._profile, special)
        return "\0".join([turn_format.structure, *named, *stops, *turn_format.result_markers, *turn_format.quotes])

    def may_hold(self, token: str) -> bool:
        if token in self._reserved:
            # A template's own system text may explain the markers of reasoning.
            reasoning = self._profile.reasoning
            return (
                reasoning is not None
                and token in (reasoning.opening, reasoning.closing)
                and bool(REASONING_NAME.search(token))
            )
        if self._declared is None:
            return not _MEDIUM_OR_BOUNDARY_NAME.search(token)
        # Checkpoints declare their markers of reasoning and calls too, which are what a reply is made of.
        is_reply_marker = token in self._format.reasoning_markers or bool(_REPLY_MARKER_NAME.search(token))
        return is_reply_marker or token not in self._declared
