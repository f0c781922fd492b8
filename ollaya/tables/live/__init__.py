"""Input that is read as it arrives: a pipe, a file that grows, and a folder that gains files."""
