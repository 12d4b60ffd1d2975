"""Give a base model ChatML, train it a few steps, save it, and chat with it in plain transformers."""

import tempfile

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from chat_templating import AutoChatTokenizer

BASE = "distilbert/distilgpt2"
ANSWERS = {"Who are you?": "A small chat model.", "What is the capital of France?": "Paris."}

torch.manual_seed(0)
tok = AutoChatTokenizer.from_pretrained(BASE)
model = AutoModelForCausalLM.from_pretrained(BASE)
tok.use_format("chatml", model)

chats = [
    [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
    for question, answer in ANSWERS.items()
]
batch = tok.apply_chat_template(chats, padding=True, return_labels=True, return_tensors="pt")
optimizer = torch.optim.AdamW(model.parameters(), lr=5e-4, fused=True)
for step in range(6):
    loss = model(**batch).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print(f"step {step}: loss {loss.item():.3f}")

with tempfile.TemporaryDirectory() as folder:
    tok.save_pretrained(folder)
    model.save_pretrained(folder)

    # The folder holds the template, the new tokens and the stop token, so using it needs only transformers.
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModelForCausalLM.from_pretrained(folder)
    prompt = tokenizer.apply_chat_template(chats[0][:1], add_generation_prompt=True, return_tensors="pt")
    reply = model.generate(**prompt, max_new_tokens=20, do_sample=False)[0, prompt["input_ids"].shape[1] :]

print(tokenizer.decode(reply))
assert tokenizer.decode(reply) == "A small chat model.<|im_end|>"
