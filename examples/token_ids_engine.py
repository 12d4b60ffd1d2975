"""Chat through any engine that takes token ids and returns token ids, and keep the turns for on-policy training.

With vLLM the engine is `llm.generate({"prompt_token_ids": ids}, SamplingParams(stop_token_ids=stops))`, and its reply
is `[0].outputs[0].token_ids`. Here it is a few lines of sampling, so that the example runs anywhere.
"""

import torch
from transformers import AutoModelForCausalLM

from chat_templating import AutoChatTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

torch.manual_seed(0)
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)


@torch.no_grad()
def engine(ids: list[int], stops: list[int], max_tokens: int = 24) -> list[int]:
    """It knows nothing of text, messages or templates."""
    reply: list[int] = []
    while len(reply) < max_tokens and not (reply and reply[-1] in stops):
        output = model(torch.tensor([ids + reply]), logits_to_keep=1)
        reply.append(int(torch.multinomial((output.logits[0, -1] / 0.3).softmax(-1), 1)))
    return reply


tok = AutoChatTokenizer.from_pretrained(MODEL)
chat = tok.start_chat(system="Answer in one short sentence.", keep_history=True)
sampled = []
for question in ("What is the capital of France?", "And of Italy?"):
    chat.add(question)
    reply = engine(chat.prompt_ids(), chat.stop_token_ids)
    print(f"{question} -> {chat.add_reply(reply)['content']}")
    sampled += reply

example = chat.training_example()
assert [label for label in example["labels"] if label != -100] == sampled
print(f"The training example has {len(example['input_ids'])} ids, and learns the {len(sampled)} that were sampled.")
