"""The tuner reads code of any style. Where it trips over some, that costs one rewrite or point and not the search."""

import contextlib
from collections.abc import Callable, Iterator

from kernelopt.tuner.site import Site

Warn = Callable[[str], None]


@contextlib.contextmanager
def dropped_on_fault(what: str, site: Site, warn: Warn) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        reason = " ".join(f"{type(error).__name__}: {error}".split())
        warn(f"warning: the tuner failed on {what} of {site.kernel.name}, and goes on without it ({reason})")
