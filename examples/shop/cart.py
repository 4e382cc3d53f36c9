"""Prices a shopping cart. The bugs here are planted, for `lense` to find."""

from dataclasses import dataclass

BULK_QUANTITY: int = 10


@dataclass
class Item:
    sku: str
    cents: int
    quantity: int


def line_total(item: Item) -> int:
    """Ten or more of one item cost 10% less."""
    total: int = item.cents * item.quantity
    if item.quantity > BULK_QUANTITY:
        total = total * 90 // 100
    return total


def total_in_dollars(items: list[Item]) -> int:
    return sum(line_total(item) for item in items)
