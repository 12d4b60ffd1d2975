"""TRL learns about a template by rendering odd little chats: calls without ids, and more results than calls.

Fitting must not make it believe, or train on, anything else than the template's own text.
"""

import copy
import re
from types import SimpleNamespace

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast
from trl import GRPOTrainer
from trl import chat_template_utils as probes

from chat_templating import wrap
from chat_templating.errors import ChatTemplateError
from chat_templating.training import masks_for_trl
from tests.support import corpus_template, corpus_templates, needs_corpus

pytestmark = needs_corpus

MARKER = re.compile(r"<[|｜][^<>\s'\"]+[|｜]>|<\|\w+>|<\w+\|>|\[/?[A-Z_]{4,}\]")
RESULTS = [{"role": "tool", "name": "tide", "content": text} for text in ("high", "calm")]


@pytest.fixture(params=corpus_templates(), scope="module")
def pair(request):
    """transformers' tokenizer and ours, with a vocabulary of bytes and the template's markers."""
    vocabulary = {byte: at for at, byte in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}
    backend = Tokenizer(models.BPE(vocabulary, []))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    plain = PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<s>", eos_token="</s>")
    plain.chat_template = corpus_template(request.param)
    plain.add_tokens(sorted(set(MARKER.findall(plain.chat_template))), special_tokens=True)
    return plain, wrap(plain)


def answer_of(probe, tok, *arguments):
    """None where the probe itself fails."""
    try:
        return probe(tok, *arguments)
    except Exception:
        return None


def renders_a_call(tok):
    call = {"type": "function", "function": {"name": "tide", "arguments": {}}}
    chat = [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "", "tool_calls": [call]}]
    return probes.supports_tool_calling(tok) and bool(tok.apply_chat_template(chat, tokenize=False))


def tool_suffix(tok, results):
    """What GRPO puts between the model's call and its next turn."""
    settings = {
        "_is_vlm": False,
        "chat_template": None,
        "chat_template_kwargs": {},
        "eos_token_ids": [tok.eos_token_id],
    }
    trainer = SimpleNamespace(processing_class=tok, _tokenizer=tok, **settings)
    return GRPOTrainer._get_tool_suffix_ids(trainer, copy.deepcopy(results))


def test_tool_calling_is_supported_where_the_template_writes_calls(pair):
    plain, ours = pair
    if answer_of(probes.supports_tool_calling, plain):
        assert probes.supports_tool_calling(ours)
    elif probes.supports_tool_calling(ours):
        # The template only wanted ids or other shapes, which fitting supplies. Then the loop must work, or refuse.
        suffix = answer_of(tool_suffix, ours, RESULTS[:1])
        assert suffix is None or "high" in ours.decode(suffix)


@pytest.mark.parametrize("probe", ["is_chat_template_prefix_preserving", "get_chat_template_end_of_turn_token_id"])
def test_other_probes_agree_with_transformers(pair, probe):
    plain, ours = pair
    expected = answer_of(getattr(probes, probe), plain)
    if "prefix" in probe and not answer_of(renders_a_call, plain):
        return  # The probe says no because transformers fails on its chat, which says nothing of the template.
    assert expected is None or getattr(probes, probe)(ours) == expected


@pytest.mark.parametrize("count", [1, 2])
def test_the_tool_loop_gets_the_ids_of_transformers(pair, count):
    plain, ours = pair
    if not probes.supports_tool_calling(ours) or not probes.is_chat_template_prefix_preserving(ours):
        return  # GRPO refuses the template, or swaps in its own.
    expected = answer_of(probes.supports_tool_calling, plain) and answer_of(tool_suffix, plain, RESULTS[:count])
    suffix = tool_suffix(ours, RESULTS[:count])
    assert re.findall("high|calm", ours.decode(suffix)) == ["high", "calm"][:count]
    if expected and suffix != expected:
        # Where a template numbers calls itself, the result repeats that id. transformers leaves a blank.
        assert ours.decode(suffix).replace("functions.tide:0", "") == plain.decode(expected)


def test_the_stop_token_is_trained_inside_masks_for_trl(pair):
    _, ours = pair
    try:
        ours.apply_chat_template([{"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"}])
    except ChatTemplateError:
        return  # It needs tools or documents.
    with masks_for_trl(ours):
        is_trained = probes.is_chat_template_stop_token_trained(ours)
    assert is_trained or len(ours.stop_token_ids) == 1
