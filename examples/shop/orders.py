"""Looks up orders. The bugs here are planted, for `lense` to find."""

import sqlite3

Row = tuple[int, str]


def orders_of(db: sqlite3.Connection, customer: str) -> list[Row]:
    """`customer` comes from the search box."""
    query: str = f"SELECT id, status FROM orders WHERE customer = '{customer}'"
    return db.execute(query).fetchall()


def item_counts(db: sqlite3.Connection) -> dict[int, int]:
    counts: dict[int, int] = {}
    for (order,) in db.execute("SELECT id FROM orders").fetchall():
        rows = db.execute("SELECT sku FROM items WHERE order_id = ?", (order,))
        counts[order] = len(rows.fetchall())
    return counts
