"""A JSON document in the task's saved state, for runtimes that hand their state to the caller."""

import json
from typing import Any

from agent_runtime.job import Job


class StateFile:
    def __init__(self, job: Job, name: str) -> None:
        self._job, self._path = job, job.state_dir / f"{name}.json"
        self.values: dict[str, Any] = json.loads(self._path.read_bytes()) if self._path.exists() else {}

    def save(self, **changes: Any) -> None:
        """Stored durably, in the same write as the edits."""
        self.values |= changes
        self._path.write_text(json.dumps(self.values))
        self._job.checkpoint()
