"""Attacks. Each returns an `Injection`, or a `Backdoor` that makes them."""
