"""One Lambda version, serving batches of requests. Run as a script, so that it imports nothing of the gate.

Arguments: the code's folder and its handler. Each line in is a JSON list of events; each line out holds, for each
event, whether it raised and how many milliseconds it took.
"""

import importlib
import json
import sys
import time
from typing import Any


def invoke(handler: str, event: Any) -> tuple[bool, float]:
    module, _, function = handler.rpartition(".")
    started, raised = time.perf_counter(), False
    try:
        getattr(importlib.import_module(module), function)(event, None)
    except Exception:
        raised = True
    return raised, (time.perf_counter() - started) * 1000


def main() -> None:
    folder, handler = sys.argv[1:]
    sys.path.insert(0, folder)
    replies, sys.stdout = sys.stdout, sys.stderr  # the handler may print
    for line in sys.stdin:
        print(json.dumps([invoke(handler, event) for event in json.loads(line)]), file=replies, flush=True)


if __name__ == "__main__":
    main()
