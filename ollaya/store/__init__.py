"""The content-addressed store: blobs, manifests, locks and built graphs. All of it blocks."""
