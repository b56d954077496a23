"""The panorama type and its files."""
