"""Explaining an answer from its journal."""
