"""Which kinds of likelihood apply to a target."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Verdict:
    """True if a kind applies. `reason` says what it does with the nuisance parameters, or why it cannot."""

    applies: bool
    reason: str

    def __bool__(self) -> bool:
        return self.applies


class Kinds(dict[str, Verdict]):
    """A verdict for each kind, the default first."""

    @property
    def applicable(self) -> list[str]:
        return [kind for kind, verdict in self.items() if verdict]

    def __repr__(self) -> str:
        return "\n".join(
            f"{kind:<12} {'yes' if verdict else 'no':<4} {verdict.reason}" for kind, verdict in self.items()
        )
