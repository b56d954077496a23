"""The product without its interfaces: no ComfyUI, no argument parsing, no printing."""
