"""Checks that the library and its programs keep what earlier releases promised."""
