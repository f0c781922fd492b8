"""What any program needs: errors, limits, JSON, text and image files, and the machine."""
