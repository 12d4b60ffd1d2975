"""A reply from a kept cache has the logits of a reply without one, whatever happened to the model in between."""

import contextlib

import peft
import pytest
import torch

from chat_templating.compat import cache_argument, holds_only_keys_and_values
from chat_templating.conversation.model_fingerprint import fingerprint
from tests.conversation.models import counting_inputs, saying, tiny_model
from tests.replies.helpers import encode, template, tokenizer_for

FIRST = "Hello there " * 6


@pytest.fixture
def tok():
    return tokenizer_for(template())


def start_alike(net):
    if "dynamic" in str(getattr(net.config, "rope_parameters", "")):
        # It remembers the longest sequence that it has seen, until it sees a short one.
        net(torch.tensor([[1]]))
    torch.manual_seed(1)


def is_exact_turn_cached(chat, text="And?", **options):
    """Take a turn, assert that its logits are those of a fresh `generate`, and say whether a cache was used."""
    tok, net, seen = chat.tokenizer, chat.model, []
    reply = encode(tok, "It is sunny<|im_end|>")

    def recording():
        def record(input_ids, scores):
            seen.append(scores.clone())
            return scores

        return {"logits_processor": [record, *saying(reply)["logits_processor"]], "max_new_tokens": len(reply)}

    if text is not None:
        chat.add(text)
    prompt = torch.tensor([chat.prompt_ids()])
    start_alike(net)
    with counting_inputs(net) as counts:
        chat.send(**recording(), **options)
    start_alike(net)
    net.generate(input_ids=prompt, attention_mask=torch.ones_like(prompt), **recording(), **options)
    ours, fresh = torch.cat(seen).chunk(2)
    torch.testing.assert_close(ours, fresh, atol=2e-4, rtol=0)
    return counts[0] < prompt.shape[1]


def step_fused_adamw(net):
    optimizer = torch.optim.AdamW(net.parameters(), lr=0.05, fused=True)
    ids = torch.arange(20)[None]
    net(ids, labels=ids).loss.backward()
    optimizer.step()


def keys(net):
    return net.model.layers[0].self_attn.k_proj.weight


def with_dropout(net):
    net.train()
    for layer in net.model.layers:
        layer.self_attn.attention_dropout = 0.5


CHANGES = {
    "fused AdamW": step_fused_adamw,
    "a write through data": lambda net: keys(net).data.mul_(2),
    "one value": lambda net: keys(net).data[3, 5:6].add_(1),
    "rows swapped": lambda net: keys(net).data.copy_(keys(net).data.flip(0)),
    "one embedding": lambda net: net.get_input_embeddings().weight.data[-1].neg_(),
    "load_state_dict": lambda net: net.load_state_dict({name: -value for name, value in net.state_dict().items()}),
    "a buffer": lambda net: net.model.rotary_emb.inv_freq.data.mul_(2),
    "a setting": lambda net: setattr(net.model.layers[0].self_attn, "scaling", 1.0),
    "a cast": lambda net: net.double(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_model_reads_the_prompt_again(tok, change):
    chat = tok.start_chat(tiny_model(tok))
    assert [is_exact_turn_cached(chat, FIRST), is_exact_turn_cached(chat)] == [False, True]
    CHANGES[change](chat.model)
    assert [is_exact_turn_cached(chat), is_exact_turn_cached(chat)] == [False, True]


def test_train_mode_keeps_no_cache(tok):
    chat = tok.start_chat(tiny_model(tok))
    is_exact_turn_cached(chat, FIRST)
    with_dropout(chat.model)
    assert [is_exact_turn_cached(chat), is_exact_turn_cached(chat)] == [False, False]
    chat.model.eval()
    assert [is_exact_turn_cached(chat), is_exact_turn_cached(chat)] == [False, True]


def test_autocast_is_part_of_the_model_and_reaches_a_stream(tok):
    chat, types = tok.start_chat(tiny_model(tok)), []
    chat.model.lm_head.register_forward_hook(lambda _, __, logits: types.append(logits.dtype))
    with torch.autocast("cpu", torch.bfloat16):
        list(chat.stream(FIRST, max_new_tokens=1))
    assert types == [torch.bfloat16]
    assert not is_exact_turn_cached(chat)


def scale(net):
    for module in net.modules():
        if isinstance(module, peft.tuners.lora.LoraLayer):
            module.scale_layer(3)


ADAPTER_CHANGES = {
    "switched": lambda net: net.set_adapter("other"),
    "scaled": scale,
    "merged": lambda net: net.merge_adapter(),
    "disabled": lambda net: net.disable_adapter(),
}


@pytest.mark.parametrize("change", ADAPTER_CHANGES)
def test_a_changed_adapter_reads_the_prompt_again(tok, change):
    config = peft.LoraConfig(task_type="CAUSAL_LM", r=2, target_modules=["k_proj", "v_proj"], init_lora_weights=False)
    net = peft.get_peft_model(tiny_model(tok), config)
    net.add_adapter("other", config)
    chat = tok.start_chat(net.eval())
    assert [is_exact_turn_cached(chat, FIRST), is_exact_turn_cached(chat)] == [False, True]
    with ADAPTER_CHANGES[change](net) or contextlib.nullcontext():
        assert not is_exact_turn_cached(chat)
    if change == "scaled":
        assert not is_exact_turn_cached(chat, adapter_names=["other"])


LONG_ROPE = {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1.0] * 8, "long_factor": [4.0] * 8}
# Older versions of transformers replace the frequencies at each step, which counts as a changed model.
KEEPS_LONG_ROPE = cache_argument() == "cache"
JAMBA = {"attn_layer_period": 2, "attn_layer_offset": 1, "num_experts": 1, "use_mamba_kernels": False}
# With each, whether it goes on from its cache in the second, the third and the last of five turns.
ARCHITECTURES = {
    "plain": ({}, [True, True, True]),
    "sliding window": ({"kind": "mistral", "sliding_window": 8}, [True, True, True]),
    "attention and Mamba": ({"kind": "jamba", **JAMBA}, [False, False, False]),
    "attention and convolution": ({"kind": "lfm2", "layer_types": ["conv", "full_attention"]}, [False, False, False]),
    "Mamba": ({"kind": "mamba"}, [False, False, False]),
    "state in attributes": ({"kind": "recurrent_gemma", "num_hidden_layers": 3, "lru_width": 32}, [False] * 3),
    "dynamic RoPE": (
        {"max_position_embeddings": 60, "rope_parameters": {"rope_type": "dynamic", "rope_theta": 1e4, "factor": 4.0}},
        [True, False, False],
    ),
    "long RoPE": (
        {"rope_parameters": LONG_ROPE | {"original_max_position_embeddings": 60}},
        [None, False, KEEPS_LONG_ROPE],
    ),
}


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_cache_is_reused_only_where_that_is_exact(tok, name):
    settings, expected = ARCHITECTURES[name]
    chat = tok.start_chat(tiny_model(tok, **settings), max_length=1000)
    cached = [is_exact_turn_cached(chat, text) for text in (FIRST, "A", FIRST * 2, "B", "C")]
    for used, wanted in zip((cached[1], cached[2], cached[4]), expected, strict=True):
        assert wanted in (used, None)
    # Taking a reply back and editing a message both wind the cache back.
    for _ in range(2):
        del chat.messages[-1]
        is_exact_turn_cached(chat, None)
    chat.messages[2]["content"] = "Something else"
    assert is_exact_turn_cached(chat) == (name == "plain")


@pytest.mark.parametrize("options", [{"prefill_chunk_size": 7}, {"use_cache": False}])
def test_other_ways_to_decode_leave_the_cache_alone(tok, options):
    chat = tok.start_chat(tiny_model(tok))
    is_exact_turn_cached(chat, FIRST)
    is_exact_turn_cached(chat, **options)
    assert is_exact_turn_cached(chat)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64])
def test_the_smallest_change_to_a_large_tensor_is_seen(tok, dtype):
    net = tiny_model(tok, intermediate_size=1000).to(dtype)
    weight = net.model.layers[1].mlp.up_proj.weight.data.flatten()
    for index in (0, 12345, -1):
        before = fingerprint(net)
        assert fingerprint(net) == before
        weight[index] = weight[index].nextafter(torch.tensor(9, dtype=dtype))
        assert fingerprint(net) != before


def test_weights_that_are_elsewhere_have_no_fingerprint(tok):
    assert fingerprint(tiny_model(tok).to("meta")) is None


def test_this_version_of_transformers_has_the_names_that_we_expect(tok):
    output = tiny_model(tok).generate(torch.tensor([[1, 2]]), max_new_tokens=2, return_dict_in_generate=True)
    assert holds_only_keys_and_values(output[cache_argument()])
