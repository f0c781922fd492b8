"""`run --input`: whole files and folders of photos."""
