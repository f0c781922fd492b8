"""Users' files of rows, CSV or JSON Lines, read and written a row at a time."""
