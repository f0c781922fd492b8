"""A model's figures on labelled rows: accuracy, calibration, temperatures and a report."""
