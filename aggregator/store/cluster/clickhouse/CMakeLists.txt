# The ClickHouse half of the cluster store.
target_sources(fs_store PRIVATE copy.c definitions.c gather.c http.c known.c lookup.c parcel.c profiles.c progress.c
	put.c reading.c retention.c rollups.c schema.c servers.c sites.c sums.c throws.c wire.c)
target_link_libraries(fs_store PUBLIC PkgConfig::libcurl)
