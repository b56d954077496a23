"""Data builders and trainers. They import only `core`."""
