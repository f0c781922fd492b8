"""The model `scripted`: a test double that gives the answers or errors that a script states."""
