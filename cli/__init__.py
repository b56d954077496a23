"""The `panoroam` command."""
