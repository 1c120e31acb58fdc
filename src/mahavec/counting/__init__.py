"""From fields and their objects to counts, shares and pictures."""
