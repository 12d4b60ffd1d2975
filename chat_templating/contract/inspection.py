"""`inspect`: a prompt token by token, with where each came from and whether it is learned."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from chat_templating.contract import views
from chat_templating.contract.loading import load_tokenizer
from chat_templating.contract.spelling import spell
from chat_templating.contract.subject import Subject
from chat_templating.contract.visible import visible
from chat_templating.encoding import codec_for
from chat_templating.encoding.alignment import encode_with_ranges
from chat_templating.errors import ChatTemplateError
from chat_templating.messages.roles import assistant_spoke_last
from chat_templating.template import Origin, Rendering, RenderOptions
from chat_templating.template.masks import check_train_on
from chat_templating.template.renderer import messages_of
from chat_templating.template.spans import Range

# A page of this many tokens has about 30 MB.
MAX_TOKENS = 250_000


@dataclass(frozen=True, slots=True)
class Token:
    """`message`, `role` and `source` (such as "messages[2].content") are None for the template's own text.

    Tokens that share a character each have it as their `text`, and `part` is then "1/3", "2/3" and so on.
    """

    id: int
    text: str
    message: int | None
    role: str | None
    source: str | None
    control: bool
    learned: bool
    part: str | None = None

    @property
    def shown(self) -> str:
        return visible(self.text) + (f"({self.part})" if self.part else "")


@dataclass(frozen=True, repr=False)
class Inspection:
    """Prints as a table, and shows as coloured tokens in a notebook."""

    name: str
    text: str
    tokens: list[Token]

    def summary(self) -> str:
        control, learned = sum(t.control for t in self.tokens), sum(t.learned for t in self.tokens)
        return f"{len(self.tokens):,} tokens, {control:,} control, {learned:,} learned"

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def to_html(self) -> str:
        """One page that needs no other file and runs no script."""
        return views.html(self, whole_page=True)

    def table(self, colour: bool = False) -> str:
        return views.table(self, colour)

    def __repr__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        return views.html(self, whole_page=False)


def inspect(
    tok: Any,
    messages: Any,
    tools: Any = None,
    documents: Any = None,
    *,
    chat_template: str | None = None,
    add_generation_prompt: bool | None = None,
    continue_final_message: bool | str = False,
    train_on: str = "assistant",
    allow_dropped: bool | None = None,
    sanitize_control_tokens: bool = True,
    chat_template_kwargs: dict[str, Any] | None = None,
    now: Any = None,
    **variables: Any,
) -> Inspection:
    """The ids and mask that `apply_chat_template` gives. The generation prompt is added unless a reply comes last."""
    subject = Subject.of(load_tokenizer(tok))
    check_train_on(train_on)
    messages = messages_of(messages)
    if add_generation_prompt is None:
        add_generation_prompt = not continue_final_message and not assistant_spoke_last(messages)
    codec = codec_for(subject.tokenizer, chat_template, tools)
    options = RenderOptions(
        add_generation_prompt=add_generation_prompt,
        continue_final_message=continue_final_message,
        allow_dropped=getattr(subject.tokenizer, "allow_dropped", False) if allow_dropped is None else allow_dropped,
        sanitize_control_tokens=sanitize_control_tokens,
        now=now,
    )
    renderer = codec.renderer(options, (chat_template_kwargs or {}) | variables, tools, documents)
    rendering = renderer.trace(messages, with_extras=True)
    text = rendering.text
    ids, learned = encode_with_ranges(codec.encoder, text, renderer.learned(rendering, train_on))
    if len(ids) > MAX_TOKENS:
        raise ChatTemplateError(f"This chat has {len(ids):,} tokens, and inspect shows at most {MAX_TOKENS:,}.")
    tokens = _tokens(
        rendering,
        ids,
        codec.encoder.offsets(text),
        spell(subject.tokenizer, ids),
        set(codec.control_tokens.values()),
        {position for start, end in learned for position in range(start, end)},
    )
    return Inspection(subject.name, text, list(tokens))


def _tokens(
    rendering: Rendering,
    ids: list[int],
    offsets: list[Range],
    texts: dict[int, str],
    control_ids: set[int],
    learned: set[int],
) -> Iterator[Token]:
    # A token that holds only some bytes of a character decodes to the replacement character, or to nothing.
    partial = {token_id for token_id, text in texts.items() if not text or "\ufffd" in text}
    sharing = Counter(end for token_id, (_, end) in zip(ids, offsets, strict=True) if token_id in partial)
    seen: Counter[int] = Counter()
    origins = _origins(rendering, offsets)
    for position, (token_id, (start, end), origin) in enumerate(zip(ids, offsets, origins, strict=True)):
        text, part = texts[token_id], None
        if token_id in partial:
            seen[end] += 1
            text, part = rendering.text[start:end], f"{seen[end]}/{sharing[end]}" if sharing[end] > 1 else None
        message = origin.message if origin else None
        role = None if message is None else rendering.role(message)
        source = origin.path if origin else None
        yield Token(token_id, text, message, role, source, token_id in control_ids, position in learned, part)


def _origins(rendering: Rendering, offsets: list[Range]) -> Iterator[Origin | None]:
    """For each token, the first input that it overlaps."""
    spans, at = [span for span in rendering.spans if span.end > span.start], 0
    for start, end in offsets:
        while at < len(spans) and spans[at].end <= start:
            at += 1
        # Some tokenizers report a space as a token of no width, at the space's end.
        if start == end and at and spans[at - 1].end == start:
            yield spans[at - 1].origin
        else:
            yield spans[at].origin if at < len(spans) and spans[at].start < end else None
