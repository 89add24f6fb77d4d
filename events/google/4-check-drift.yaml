action: check_drift
cluster: climate
