"""Records which commit is behind a target's live artifact, so that the next diff starts from it."""

from releasegate.controllers import controller_for
from releasegate.domain.authority import require
from releasegate.domain.operation import Shipped
from releasegate.gate import Gate


def adopt(gate: Gate, target: str, commit: str, by: str) -> Shipped:
    holder = gate.ledger.lock(target).holder
    require(holder is None, "target_held", f"{holder} is rolling out on {target}; adopt once it has ended")
    routing = controller_for(gate, gate.config.place(target)).observe()
    require(not routing.canary_percent, "foreign_canary", f"{target} splits its traffic: {routing.describe()}")
    known = gate.ledger.shipped(target, routing.live_digest)
    if known and known.release_attempt_id:
        built = f"{known.release_attempt_id} built what is live on {target} from {known.commit}"
        require(known.commit == commit, "already_known", built)
        return known
    shipped = Shipped(target=target, digest=routing.live_digest, commit=commit, by=by, at=gate.now())
    gate.ledger.store.write(*gate.ledger.shipped_writes(shipped))
    return shipped
