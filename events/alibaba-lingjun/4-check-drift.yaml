action: check_drift
cluster: llm
