"""The stages in order. Commands, nodes and the Python functions all end up here."""
