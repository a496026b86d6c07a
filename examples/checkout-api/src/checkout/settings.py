import os

INVENTORY_URL = os.environ.get("INVENTORY_URL", "http://127.0.0.1:8081")
INVENTORY_TIMEOUT_MS = 250
