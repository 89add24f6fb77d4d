idempotency_key: ehpc-check-drift-1
action: check_drift
cluster: reference
