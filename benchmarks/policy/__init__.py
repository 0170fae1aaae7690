"""Policies beside their peers."""
