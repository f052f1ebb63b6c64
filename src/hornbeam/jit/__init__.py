"""The kernel language: its decorators and types, and the compiler and cache that turn it into machine code."""
