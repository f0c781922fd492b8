"""Questions, requests, calibration, answers and routing: values in, values out."""
