"""The panorama type, its files, and generating it."""
