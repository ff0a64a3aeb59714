"""Explaining an answer from its journal, and playing a conversation again as a test."""
