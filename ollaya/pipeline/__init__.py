"""The one path from a request to a `Decision`, for HTTP, Python and tuning."""
