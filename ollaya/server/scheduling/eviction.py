"""Whether a model may load now, and if not, which loaded model gives way. No I/O."""

from collections.abc import Sequence
from enum import Enum, auto

from attrs import frozen


class Phase(Enum):
    """Where a model is in its life. Only the task that owns the model changes this.

    WAITING ─► LOADING ─► BUSY ◄─► IDLE ─► LEAVING ─► WAITING, if requests remain
                           ▲ ▼               ▲
                         DRAINING ───────────┘

    BUSY also leads to LEAVING, when `keep_alive` is zero or the runner has died.
    """

    WAITING = auto()  # for a slot or for memory
    LOADING = auto()
    IDLE = auto()  # under the keep_alive deadline
    BUSY = auto()
    DRAINING = auto()  # finishes what it has; later requests wait for its next load
    LEAVING = auto()  # its process is ending

    @property
    def has_process(self) -> bool:
        return self not in (Phase.WAITING, Phase.LOADING)


@frozen(kw_only=True)
class Occupant:
    """A model that has a process."""

    digest: str
    phase: Phase
    is_preloaded: bool
    last_used: float
    memory: int


@frozen
class Load:
    """There is room."""


@frozen
class Wait:
    """A model is leaving, and what that frees may be enough."""


@frozen
class Evict:
    """That model must give way first."""

    digest: str


@frozen
class Refuse:
    """It would not fit even if it were alone."""

    most_available: int


def find_room(
    occupants: Sequence[Occupant], slots: int, needed: int, available: int
) -> Load | Wait | Evict | Refuse:
    if len(occupants) < slots and needed <= available:
        return Load()
    if any(occupant.phase is Phase.LEAVING for occupant in occupants):
        return Wait()
    if needed > (most_available := available + sum(occupant.memory for occupant in occupants)):
        return Refuse(most_available)
    return Evict(min(occupants, key=_claim_to_stay).digest)


def _claim_to_stay(occupant: Occupant) -> tuple[bool, bool, bool, float]:
    """Return a key by which the model that is cheapest to evict sorts first."""
    return (
        occupant.phase is not Phase.IDLE,
        occupant.phase is not Phase.DRAINING,
        occupant.is_preloaded,
        occupant.last_used,
    )
