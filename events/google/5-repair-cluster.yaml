action: repair_cluster
cluster: climate
