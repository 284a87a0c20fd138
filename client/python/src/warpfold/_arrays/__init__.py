"""Reads the caller's arrays, of any library, with their element types, nulls and labels."""
