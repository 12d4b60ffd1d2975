"""Giving one of transformers' classes a mixin, so that its objects still pickle and save as the class's own."""

import functools
import importlib
from collections.abc import Iterable
from typing import Any

from chat_templating.compat import names_a_part
from chat_templating.encoding.overrides import classes_defining


class Subclasses:
    """The classes that join `mixin` with descendants of `root`.

    Pickle looks for them in the mixin's module, whose `__getattr__` must be `by_name`.
    """

    def __init__(self, mixin: type, root: type, overridable: tuple[str, ...]) -> None:
        """A class's own version of one of the `overridable` methods comes first, and reaches ours through `super()`."""
        self._mixin, self._root, self._overridable = mixin, root, overridable
        self.of = functools.cache(self._make)

    def add_mixin(self, instance: Any) -> Any:
        """Change the class of `instance`, in place, to the one that has the mixin."""
        if not isinstance(instance, self._mixin):
            base: type = type(instance)
            instance.__class__ = self.of(base)
        return instance

    def base_of(self, cls: type, skip: int = 0) -> Any:
        """The nearest of its bases that lacks the mixin."""
        bases = cls.__mro__[skip:]
        return next(base for base in bases if issubclass(base, self._root) and not issubclass(base, self._mixin))

    def as_base(self, instance: Any, hooks: Iterable[str]) -> Any | None:
        """A view of the base class that keeps our `hooks`, or None where a subclass changes more than that."""
        base = self.base_of(type(instance))
        ours = [cls for cls in type(instance).__mro__ if issubclass(cls, self._mixin) and cls is not self._mixin]
        own = {name for cls in ours for name in vars(cls) if not names_a_part(name)}
        if any(hasattr(base, name) and (name == "__init__" or not name.startswith("__")) for name in own):
            return None
        view: Any = object.__new__(base)
        vars(view).update(vars(instance), **{name: getattr(instance, name) for name in hooks})
        return view

    def by_name(self, name: str) -> type:
        """The class whose `__qualname__` this is."""
        module, colon, qualified = name.replace("/", ".").partition(":")
        if not colon:
            raise AttributeError(f"module {self._mixin.__module__!r} has no attribute {name!r}")
        return self.of(functools.reduce(getattr, qualified.split("."), importlib.import_module(module)))

    def _make(self, base: type) -> type:
        # In a qualified name, dots would mean attributes.
        qualified = f"{base.__module__}:{base.__qualname__}".replace(".", "/")
        own = {"__module__": self._mixin.__module__, "__qualname__": qualified, "__doc__": base.__doc__}
        own |= {name: value for name, value in vars(base).items() if names_a_part(name)}
        if hasattr(self._mixin, "default_chat_template") and hasattr(base, "default_chat_template"):
            own["default_chat_template"] = base.default_chat_template
        bases: tuple[type, ...] = (self._mixin, base)
        if overriding := classes_defining(base, *self._overridable):
            bases = (base, self.of(self.base_of(overriding[-1], skip=1)))
        return type(base.__name__, bases, own)
