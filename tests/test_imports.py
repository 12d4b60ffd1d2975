import subprocess
import sys

import chat_templating


def test_no_layer_below_the_tokenizer_imports_transformers_or_torch():
    script = """
import importlib, pkgutil, sys
for layer in ("engine", "template", "encoding", "storage", "formats", "conversation"):
    package = importlib.import_module(f"chat_templating.{layer}")
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
print(sorted({"transformers", "torch"} & sys.modules.keys()))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


def test_each_public_name_loads():
    assert [getattr(chat_templating, name).__name__ for name in chat_templating.__all__] == chat_templating.__all__
