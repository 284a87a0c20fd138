"""Runs reductions on a server: the client, its connections, and the messages each way."""
