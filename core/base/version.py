"""The release number. ComfyUI runs a plain folder, which has no package metadata to ask."""

VERSION = "0.5.0"
