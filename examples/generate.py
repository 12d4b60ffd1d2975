"""The main job: messages to ids, and the ids to `generate`."""

from transformers import AutoModelForCausalLM

from chat_templating import AutoChatTokenizer

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
tok = AutoChatTokenizer.from_pretrained(NAME)
model = AutoModelForCausalLM.from_pretrained(NAME, dtype="float32")

chats = [[{"role": "user", "content": f"What is the capital of {country}?"}] for country in ("France", "South Korea")]
# Prompts pad left by themselves.
inputs = tok.apply_chat_template(chats, add_generation_prompt=True, padding=True, return_tensors="pt")
output = model.generate(**inputs, eos_token_id=tok.stop_token_ids, max_new_tokens=20)
print(*tok.batch_decode(output[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True), sep="\n")
