# The ClickHouse half of the cluster store.
