"""`chat-templating run` puts this folder on PYTHONPATH, so that each Python below it starts by running this file.

It imports nothing until the program imports transformers, and it must parse on any Python 3.
"""

import os
import sys


class _InstallWithTransformers:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        # The package itself is also looked up by programs that only ask whether it is there.
        if not name.startswith("transformers."):
            return
        try:
            from chat_templating.integrations.auto import install
            from chat_templating.integrations.environment import settings_in_environment
        except ImportError as error:
            # Not an ImportError, which programs catch to go on without the library.
            raise RuntimeError(
                "This program runs under `chat-templating run`, but " + sys.executable + " cannot import "
                "chat_templating, so its chats would go unprotected. Install chat-templating for that Python."
            ) from error
        settings = settings_in_environment()
        if self in sys.meta_path:
            sys.meta_path.remove(self)
            install(**settings)


def _run_the_hidden_sitecustomize() -> None:
    folder = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    this_module = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this_module)


sys.meta_path.insert(0, _InstallWithTransformers())
_run_the_hidden_sitecustomize()
