action: repair_cluster
cluster: llm
