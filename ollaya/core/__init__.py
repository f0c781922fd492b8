"""Questions, requests, jobs, answers and names. Values in and values out, with no I/O."""
