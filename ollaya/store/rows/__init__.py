"""The one store of users' rows and labels, behind Label, Review and `teach`.

A collection is a set of rows with their labels. A project owns one, and so does a taught model. A
model that was taught from a project shares the project's, so that each sees the other's labels.
"""
