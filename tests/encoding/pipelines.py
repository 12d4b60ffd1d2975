"""Small tokenizers of every kind that real ones come in, and texts for them, drawn from a seeded generator."""

from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers

from chat_templating.encoding.agreement import SCANNED_SPLITS

PIECES = [
    *"<<<>>|/abs'SAe 1\n",
    *["  ", "\n\n", "\r\n", "\t", "▁", "ab", " ab", "'s", "'LL", "1500", "!?", "_", "/\n"],
    *["ſ", "'ſ", "⁰", "\u180e", "\x85", "\x1c", "\u00a0", "é", "e\u0301", "\u212a", "你好", "か", "٣", "🌊", "ǅ"],
]
TOKENS = [
    "<s>",
    "</s>",
    "<|a|>",
    "<|b|>",
    "<<",
    ">>",
    "<s>a",
    "a<",
    "|>",
    "ab",
    "a b",
    " a",
    "\n\n",
    "  ",
    "é1",
    "▁a",
    "|e|",
]
BEHAVIORS = ["isolated", "isolated", "removed", "merged_with_previous", "merged_with_next", "contiguous"]
PORTABLE = [r"\p{L}+", r" ?\p{N}{1,3}", r"\s+(?!\S)", r"\s", r"\d", r"[^\s\p{L}\p{N}]+[\r\n]*", r"\p{Lu}*\p{Ll}+", "'s"]
PORTABLE += [r"(?i:'s|'t|'re|'ve|'m|'ll|'d)", r"[\p{P}\$\+<=>\^~\|]+", "[0-9][0-9]", r"\S+", "[一-龥]+"]
UNPORTABLE = [r"\d{1,3}(?=(?:\d{3})*\b)", r"\w+", r"\s+$", r"^a", r"a*", r"\p{N}{1,2}+", r"(?i:ss)", r"[\p{L}&&[^a]]"]


def text(random, tokenizer=None, most=14):
    tokens = [token.content for token in tokenizer.get_added_tokens_decoder().values()] if tokenizer else []
    return "".join(random.choices(PIECES + tokens * 4, k=random.randint(0, most)))


def tokenizer(random):
    normalizer, pre_tokenizer, is_byte_level = random.choice([_byte_level, _byte_level, _character_level])(random)
    built = Tokenizer(_model(random, is_byte_level))
    built.normalizer, built.pre_tokenizer = normalizer, pre_tokenizer
    built.add_tokens(_added_tokens(random))
    return built


def _added_tokens(random):
    odds = random.choice([0, 0.15, 0.4])
    contents = dict.fromkeys(["<s>", "<|a|>", *random.sample(TOKENS, random.randint(0, 4))])
    flags = ("single_word", "lstrip", "rstrip", "normalized")
    tokens = [
        AddedToken(content, special=content[0] == "<", **{flag: random.random() < odds for flag in flags})
        for content in contents
    ]
    # `tokenizers` panics where a token of whitespace strips what another has stripped.
    return [token for token in tokens if not (token.lstrip and token.content.isspace())]


def _byte_level(random):
    normalizer = random.choice([None, None, normalizers.NFC(), normalizers.Sequence([]), normalizers.Prepend(" ")])
    if random.random() < 0.5:
        behavior, invert = random.choice([("isolated", False)] * 4 + [("removed", True), ("contiguous", False)])
        steps = [pre_tokenizers.Split(Regex(pattern), behavior, invert) for pattern in random.choice(SCANNED_SPLITS)]
        last = pre_tokenizers.ByteLevel(add_prefix_space=random.random() < 0.1, use_regex=random.random() < 0.1)
    else:
        steps = [_split(random) for _ in range(random.randint(0, 2))]
        last = pre_tokenizers.ByteLevel(add_prefix_space=random.random() < 0.3, use_regex=random.random() < 0.5)
    return normalizer, pre_tokenizers.Sequence([*steps, last]) if steps else last, True


def _split(random):
    if random.random() < 0.2:
        return pre_tokenizers.Digits(random.random() < 0.5)
    alternatives = random.sample(PORTABLE + UNPORTABLE * (random.random() < 0.3), random.randint(1, 4))
    return pre_tokenizers.Split(Regex("|".join(alternatives)), random.choice(BEHAVIORS), random.random() < 0.2)


def _character_level(random):
    spaces = normalizers.Replace(" ", "▁")
    metaspace = pre_tokenizers.Metaspace(
        prepend_scheme=random.choice(["first", "first", "always", "never"]), split=False
    )
    normalizer, pre_tokenizer = random.choice(
        [
            (None, metaspace),
            (None, metaspace),
            (normalizers.Sequence([normalizers.Prepend("▁"), spaces]), None),
            (spaces, pre_tokenizers.Split(" ", random.choice(BEHAVIORS))),
            (normalizers.NFC(), pre_tokenizers.Metaspace()),
        ]
    )
    return normalizer, pre_tokenizer, False


def _model(random, is_byte_level):
    """Merges are drawn from text without regard to words, so that any wrong split shows in the ids."""
    spell = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False).pre_tokenize_str
    samples = [text(random, most=4) + "a" for _ in range(150)]
    samples = [spell(sample)[0][0] if is_byte_level else sample.replace(" ", "▁") for sample in samples]
    if is_byte_level:
        letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    else:
        letters = [*(f"<0x{byte:02X}>" for byte in range(256)), *sorted(set("".join(samples)) - set("\n🌊好"))]
    entries, merges = dict.fromkeys(["<unk>", *letters, *"<unk>0x123456789ABCDEF"]), {}
    for sample in samples:
        parts = list(sample)
        for _ in range(random.randint(0, len(parts) - 1)):
            at = random.randrange(len(parts) - 1)
            left, right = parts[at : at + 2]
            parts[at : at + 2] = [left + right]
            if left in entries and right in entries:
                entries[left + right] = merges[left, right] = None
    # As in edited vocabularies: an entry that no merge makes, merges out of order, and a byte that is missing.
    entries.update(dict.fromkeys(random.sample(["<s>", "ab", "sa", "a🌊"], random.choice([0, 0, 1]))))
    order = random.sample(list(merges), len(merges)) if random.random() < 0.3 else list(merges)
    if random.random() < 0.1:
        entries.pop("<0x9F>", None)
    vocabulary = {entry: token_id for token_id, entry in enumerate(entries)}
    unknown = {"unk_token": "<unk>", "fuse_unk": True} if random.random() < 0.5 else {}
    return models.BPE(
        vocabulary, order, byte_fallback=not is_byte_level, ignore_merges=random.random() < 0.3, **unknown
    )
