"""All that a run needs to go on, and its form as text in an attribute of the trace."""

import json
import zlib
from binascii import a2b_base64, b2a_base64
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from samplers.threads import State

# An attribute survives netCDF, Zarr and ArviZ's own operations, which a further group does not.
GROUP, ATTRIBUTE = "sample_stats", "sampler_state"
# Raise this when a field changes its meaning, and teach `decode` to read the older ones.
FORMAT_VERSION = 1


class Checkpoint(NamedTuple):
    """The chains' states at one iteration, and how to recognise the run that they belong to.

    `draws` counts the draws that each chain has delivered. After an interrupt the states lie a
    little before the last of them. `first_positions` holds those of the first few draws, shaped
    (chain, draw, dim), and `checksums` those of a store's arrays.
    """

    identity: dict[str, Any]
    states: list[State]
    probes: dict[str, list[float]]
    draws: int
    sampling_time: float
    first_positions: np.ndarray | None = None
    checksums: Mapping[str, list[int]] = MappingProxyType({})

    def encode(self) -> str:
        """Return JSON from which `decode` recovers every bit."""
        fields = self._asdict() | {"checksums": dict(self.checksums)}
        # Every release ignores what it does not know in `identity`, so optional fields go there.
        optional = {name: fields.pop(name) for name in self._field_defaults}
        fields["identity"] = self.identity | {"checks": optional}
        optional["crc32"] = zlib.crc32(to_json(fields).encode())
        return to_json({"format_version": FORMAT_VERSION, **fields})

    @classmethod
    def decode(cls, text: str, source: str, damaged: ValueError) -> "Checkpoint":
        """Read what `encode` wrote, or raise `damaged`. `source` says where it was found."""
        try:
            fields = json.loads(text, object_hook=_array)
            if (version := fields.pop("format_version")) <= FORMAT_VERSION:
                crc = fields["identity"].get("checks", {}).pop("crc32", None)
                if crc not in (None, zlib.crc32(to_json(fields).encode())):
                    raise ValueError("Its checksum differs.")
                return cls(**fields["identity"].pop("checks", {}), **fields)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise damaged from error
        raise ValueError(
            f"{source} has format version {version}, but this release reads only up to "
            f"{FORMAT_VERSION}. Upgrade tilde-ppl."
        )


def to_json(value: Any) -> str:
    """Return JSON for plain values, which may hold NumPy's arrays and scalars."""
    return json.dumps(value, default=_plain, separators=(",", ":"))


def _plain(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value.item()
    content = b2a_base64(value.tobytes(), newline=False).decode()
    return {"dtype": value.dtype.str, "shape": value.shape, "base64": content}


def _array(fields: dict[str, Any]) -> Any:
    if fields.keys() != {"dtype", "shape", "base64"}:
        return fields
    content = bytearray(a2b_base64(fields["base64"]))
    return np.frombuffer(content, fields["dtype"]).reshape(fields["shape"])
