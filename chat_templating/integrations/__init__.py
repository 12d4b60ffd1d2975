"""Programs whose tokenizer the user never constructs: any that uses transformers, and vLLM."""
