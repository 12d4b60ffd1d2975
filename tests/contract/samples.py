"""Small templates and tokenizers for the contract tests."""

import functools

import pytest

from chat_templating import AutoChatTokenizer
from tests.storage.checkpoints import make_checkpoint
from tests.support import FIXTURES, SMOL

GPT2 = "openai-community/gpt2"
VERSION_1 = FIXTURES / "contract" / "version_1.yaml"
VERSION_1_OWN_CHATS = FIXTURES / "contract" / "version_1_own_chats.yaml"
VERSION_2 = FIXTURES / "contract" / "version_2.yaml"
TYPED = FIXTURES / "contract" / "typed_by_hand.yaml"
CHAT_FILE = FIXTURES / "contract" / "chat.json"

MARKERS = ("<|turn|>", "<|done|>")
TURN = "{{ '<|turn|>' + m.role + '\\n' + m.content + '<|done|>\\n' }}"
CUE = "{% if add_generation_prompt %}{{ '<|turn|>assistant\\n' }}{% endif %}"
SOUND = "{% for m in messages %}" + TURN + "{% endfor %}" + CUE
REWORDED = (
    "{% for turn in messages %}<|turn|>{{ turn['role'] }}\n{{ turn['content'] }}<|done|>\n{% endfor %}"
    "{# The cue. #}{% if add_generation_prompt %}<|turn|>assistant\n{% endif %}"
)
# It has tools, quotes their results, and ends a call with a marker of its own when `agent` is set.
WAITING = (
    "{% if tools %}{{ tools | tojson }}{% endif %}{% for m in messages %}{{ '<|turn|>' + m.role + '\\n' }}"
    "{{ m.content | tojson if m.role == 'tool' else m.content }}{% for call in m.tool_calls %}"
    "{{ call.function.name }}{{ call.function.arguments | tojson }}{% endfor %}"
    "{{ '<|wait|>' if m.tool_calls and agent else '<|done|>' }}{% endfor %}" + CUE
)


def checkpoint(folder, template=SOUND, tokens=MARKERS, files=None, **config):
    """A byte-level tokenizer's folder, with `<|done|>` as EOS."""
    return make_checkpoint(folder, files, tokens, **{"chat_template": template, "eos_token": "<|done|>", **config})


def tokenizer(folder, *arguments, **options):
    return AutoChatTokenizer.from_pretrained(checkpoint(folder, *arguments, **options))


@functools.cache
def _spare(name):
    return AutoChatTokenizer.from_pretrained(name)


def with_template(source, name=SMOL):
    """A real tokenizer with this template, until the next call."""
    tok = _spare(name)
    tok.chat_template = source
    return tok


def tiny_model(vocabulary_size):
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    config = GPT2Config(vocab_size=vocabulary_size, n_layer=1, n_head=1, n_embd=8, bos_token_id=0, eos_token_id=0)
    return GPT2LMHeadModel(config)


@pytest.fixture
def one_thread():
    """On a busy machine, torch's threads mostly wait for each other."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
