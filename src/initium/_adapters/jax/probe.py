"""What the probes of NNX and linen have in common."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from initium._adapters.jax.tape import JaxTape
from initium._diagnostics.nests import leaves
from initium._diagnostics.probes import Hook, Probe
from initium._diagnostics.sites import Site


class FlaxProbe(Probe):
    tape_type = JaxTape

    def array(self, value: Any) -> Any:
        return jnp.asarray(value) if isinstance(value, np.ndarray) else value

    def main(self, site: Site, nest: Any) -> Any:
        """A recurrent layer takes and gives its carry first. Keywords count only if they must."""
        found = leaves(nest, self.tape.holds)
        if site.recurrent and isinstance(nest, Arguments):
            found = leaves(nest[0], self.tape.holds) or found[:1]
        return found[-1 if site.recurrent else 0] if found else None

    def call(self, hook: Hook, site: Site, method: Any, args: Any, kwargs: Any) -> Any:
        return hook(site, Arguments((args, kwargs)), method(*args, **kwargs))


class Arguments(tuple[Any, ...]):
    """The positional and the keyword arguments of a call."""
