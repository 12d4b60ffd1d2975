"""Record a model's format, then catch a fine-tune whose template gained one space."""

from chat_templating import AutoChatTokenizer, Contract

tok = AutoChatTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
Contract.from_tokenizer(tok).save("model_contract.yaml")

contract = Contract.load("model_contract.yaml")
print(contract.verify(tok))

tok.chat_template = tok.chat_template.replace("message['content']", "message['content'] + ' '")
report = contract.compare(tok)
print(report)
assert not report.ok
