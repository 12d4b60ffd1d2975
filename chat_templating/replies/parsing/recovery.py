"""Finding where a broken call ends, so that it costs only itself, and no example in its arguments becomes a call."""

import re

from chat_templating.replies.markup import BLANKS, MARKER, either, loose, unnamed
from chat_templating.replies.parsing.call_patterns import CallPatterns
from chat_templating.replies.parsing.cursor import Pattern
from chat_templating.replies.parsing.pair_patterns import PairPatterns
from chat_templating.replies.syntax import PairsBody

# An apostrophe opens a string only where a value or a key may start.
_QUOTE = r"""\\.|(?P<quote>(?<=[\[{(,:=]\s?)["']|["'](?=\s*[]}),:]))"""


class Recovery:
    def __init__(self, calls: CallPatterns, pairs: PairPatterns | None) -> None:
        self._calls, body = calls, calls.syntax.body
        closing, ending = calls.end_sources
        self._has_end_tag = bool(closing or ending)
        signs = [f"(?P<ends>{either([closing or ending])})", f"(?P<ends_all>{either([ending])})"]
        signs.append(f"(?P<starts>{calls.trigger_source})")
        if isinstance(body, PairsBody) and pairs and pairs.forms[-1].is_tagged and not pairs.has_common_tags:
            opens, closes = unnamed(pairs.next_key.source), unnamed(loose(body.forms[-1].closing))
            signs += [f"(?P<opens_value>{opens.removeprefix(BLANKS)})", f"(?P<closes_value>{closes})"]
        else:
            quote = "" if isinstance(body, PairsBody) else body.notation.quote
            signs.append(f"(?P<quote>{re.escape(quote)})" if quote else _QUOTE)
            # The brackets of a marker such as [ARGS] do not count.
            signs += [MARKER.pattern, r"(?P<opens_bracket>[\[{(])", r"(?P<closes_bracket>[]})])"]
        self._signs = Pattern("|".join(signs))

    def end_of(self, text: str, start: int, stopped: bool) -> int:
        """`start` is within the broken call, before its arguments."""
        quote, open_values, brackets = "", 0, 0
        in_example = False
        for sign in self._signs.compiled.finditer(text, start):
            kind, in_value = sign.lastgroup, bool(quote or open_values)
            if kind == "quote" and quote in ("", sign[0]):
                quote = "" if quote else sign[0]
            elif kind in ("opens_value", "closes_value"):
                open_values = open_values + 1 if kind == "opens_value" else max(open_values - 1, 0)
            elif kind in ("opens_bracket", "closes_bracket") and not in_value:
                brackets += 1 if kind == "opens_bracket" else -1
                if brackets == 0 and self._calls.next_head.match(text, sign.end()):
                    return sign.end()
            elif kind == "starts":
                if not (in_value and (self._has_end_tag or not stopped)):
                    return sign.start()
                in_example = True
            elif kind == "ends" and in_example:
                in_example = False
            # In a reply that was cut off, a value that is still open is all the rest.
            elif kind in ("ends", "ends_all") and not in_example and (stopped or not in_value):
                return sign.end()
        return len(text)
