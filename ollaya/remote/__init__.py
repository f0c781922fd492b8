"""Models that another server answers, over `/v1/systemone`."""
