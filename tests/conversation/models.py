"""Tiny random models, and ways to steer and watch them."""

from contextlib import contextmanager

import torch
from transformers import AutoConfig, AutoModelForCausalLM


def tiny_model(tok, kind="llama", **settings):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2, "num_key_value_heads": 2}
    # Large weights make each logit depend on the whole prompt.
    usual = {"num_hidden_layers": 2, "initializer_range": 0.3, "pad_token_id": None, **sizes}
    config = AutoConfig.for_model(kind, vocab_size=len(tok), eos_token_id=tok.eos_token_id, **usual | settings)
    return AutoModelForCausalLM.from_config(config).eval()


def saying(ids):
    """Options that make any model sample these ids."""
    start = []

    def force(input_ids, scores):
        start[:] = start or [input_ids.shape[1]]
        forced = torch.full_like(scores, -torch.inf)
        forced[:, ids[input_ids.shape[1] - start[0]]] = 0
        return forced

    return {"logits_processor": [force]}


@contextmanager
def counting_inputs(net):
    counts = []
    hook = net.get_input_embeddings().register_forward_hook(lambda _, given, __: counts.append(given[0].shape[1]))
    try:
        yield counts
    finally:
        hook.remove()
