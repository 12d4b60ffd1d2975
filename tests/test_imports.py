import subprocess
import sys

import chat_templating


def test_no_layer_below_the_tokenizer_imports_transformers_or_torch():
    script = """
import importlib, pkgutil, sys
for layer in ("engine", "messages", "template", "encoding", "storage", "formats", "replies", "conversation"):
    package = importlib.import_module(f"chat_templating.{layer}")
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        # These run a model, and are imported only once there is one.
        if not module.name.endswith((".generation", ".kv_cache", ".model_fingerprint")):
            importlib.import_module(module.name)
print(sorted({"transformers", "torch"} & sys.modules.keys()))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


def test_each_public_name_loads():
    assert [getattr(chat_templating, name).__name__ for name in chat_templating.__all__] == chat_templating.__all__


def test_the_public_names_are_listed_before_they_load():
    script = (
        "import chat_templating as c, sys; print({*c.__all__, '__version__'} <= set(dir(c)), 'jinja2' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "True False\n"
