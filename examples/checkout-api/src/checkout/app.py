from inventory_client import InventoryClient

from checkout import settings
from checkout.pricing import total_cents

inventory = InventoryClient(settings.INVENTORY_URL, timeout_ms=settings.INVENTORY_TIMEOUT_MS)


def handler(cart, context):
    scarce = [item for item in cart["items"] if item.get("scarce")]
    reservations = [inventory.reserve(item["sku"], item["quantity"]) for item in scarce]
    return {"total_cents": total_cents(cart), "reservations": reservations}
