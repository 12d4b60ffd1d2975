"""Changing a module once it is imported, without importing it."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

Hook = Callable[[ModuleType], None]


class ImportWatcher:
    """Calls each hook with the module of its name: at once if that is loaded, and else as its import ends."""

    def __init__(self, hooks: dict[str, Hook]) -> None:
        self._hooks = hooks

    def start(self) -> None:
        sys.meta_path.insert(0, self)
        for name, hook in self._hooks.items():
            if name in sys.modules:
                hook(sys.modules[name])

    def stop(self) -> None:
        sys.meta_path.remove(self)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self._hooks:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_hook(module: ModuleType) -> None:
                execute(module)
                # One loader may serve many modules.
                if module.__name__ == name and self in sys.meta_path:
                    self._hooks[name](module)

            spec.loader.exec_module = execute_and_hook  # type: ignore[method-assign]
        return spec
