"""Fitted rules that answer, abstain or give a set, with their guarantees. No input or output."""
