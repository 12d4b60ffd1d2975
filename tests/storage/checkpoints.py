"""Small checkpoints and templates for the storage tests."""

import json

import numpy as np
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

CHAT = [
    {"role": "user", "content": "Où est le café ?"},
    {"role": "assistant", "content": "Next door."},
    {"role": "user", "content": "Thanks"},
]
CHATML_TOKENS = ("<|im_start|>", "<|im_end|>")


def template(label):
    return (
        f"{{% for m in messages %}}\n{label} {{{{ m.role }}}}: {{{{ m.content }}}}{{{{ eos_token }}}}\n{{% endfor %}}"
    )


OLD, NEW, TOOL_USE = template("old"), template("néw"), template("tools")
# Writes image parts, as a processor's template does.
WITH_IMAGES = (
    "{% for m in messages %}{{ m.role }}: {% for part in m.content %}"
    "{% if part.type == 'image' %}<image>{% elif part.type == 'text' %}{{ part.text }}{% endif %}"
    "{% endfor %}{{ eos_token }}{% endfor %}"
)
BROKEN = "{% for m in messages %}\n{% if m.role == 'user' %}\n{{ m.content }}\n{% endfor %}"


def make_checkpoint(folder, files=None, tokens=(), **config):
    """A byte-level tokenizer with `</s>` and `tokens`. `files` maps more names to text, or to objects for JSON."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({letter: index for index, letter in enumerate(alphabet)}, []))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    backend.add_special_tokens(["</s>", *tokens])
    config = {"eos_token": "</s>", "tokenizer_class": "PreTrainedTokenizerFast", **config}
    for name, content in {"tokenizer.json": backend.to_str(), "tokenizer_config.json": config, **(files or {})}.items():
        write(folder / name, content if isinstance(content, str) else json.dumps(content, indent=2))
    return folder


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def plain(source, **options):
    """The tokenizer as plain transformers loads it."""
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(source, **options)


def ids(tok, **options):
    return tok.apply_chat_template(CHAT, add_generation_prompt=True, **options)["input_ids"]


def write_gguf(path, chat_template, vocabulary_size=100, weight_bytes=128, **options):
    """Written by the gguf package. The weights are a hole in the file, so they take no disk."""
    import gguf

    writer = gguf.GGUFWriter(path, "llama", **options)
    tokens = ["<unk>", "<s>", *(f"token{index}" for index in range(vocabulary_size - 3)), "</s>"]
    writer.add_description("long " * 1000)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_types([1] * len(tokens))
    # As many strings again as the vocabulary, where a real file has its merges.
    writer.add_array("example.merges", [f"{token} x" for token in tokens])
    writer.add_token_scores([0.0] * len(tokens))
    writer.add_eos_token_id(len(tokens) - 1)
    writer.add_pad_token_id(len(tokens) - 1)
    writer.add_bos_token_id(1)
    if chat_template is not None:
        writer.add_chat_template(chat_template)
    writer.add_tensor_info("weights", (weight_bytes // 4,), np.dtype(np.float32), weight_bytes)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    with path.open("r+b") as file:
        file.truncate(path.stat().st_size + 32 + weight_bytes)
    return path
