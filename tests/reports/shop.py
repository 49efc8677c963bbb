"""The shop of docs/leaks.md in Python."""

import sys

carts = {}


def open_session(customer):
    carts["cart:" + customer] = bytearray(2000)


def close_session(customer):
    carts.pop(customer, None)


def serve(customer):
    open_session(customer)
    close_session(customer)
    return len(customer)


for line in sys.stdin:
    print(serve(line.strip()), flush=True)
