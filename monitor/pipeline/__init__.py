"""Carries data between the adapters. Every command comes through here."""
