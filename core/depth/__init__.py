"""From depth files to one clean distance map."""
