"""Methods of other libraries that we wrap, and can unwrap."""

import inspect
from collections.abc import Callable
from typing import Any

import wrapt


class Patches(dict[tuple[type, str], tuple[Any, Any]]):
    """For each class and method name, what the method was before and after."""

    def apply(self, owner: type, name: str, wrapper: Callable[..., Any]) -> None:
        """Only the first call for a method has an effect, also among threads."""
        # It may be inherited: gevent puts a subclass in the place of Thread.
        original = inspect.getattr_static(owner, name)
        both = (original, wrapt.FunctionWrapper(original, wrapper))
        if self.setdefault((owner, name), both) is both:
            setattr(owner, name, both[1])

    def undo(self) -> None:
        for (owner, name), (original, ours) in list(self.items()):
            # Under somebody else's patch ours stays in place, and does nothing while capture is off.
            if vars(owner)[name] is ours:
                setattr(owner, name, original)
                del self[owner, name]
