"""What every loss returns."""

from dataclasses import dataclass, field

from paddle.pir import Value


@dataclass(frozen=True)
class Loss:
    """The scalar to minimise, and other scalars to log by name."""

    value: Value
    logged: dict[str, Value] = field(default_factory=dict)
