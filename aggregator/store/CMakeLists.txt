fs_library(store
	SOURCES crew.c filter.c lookup.c store.c
		sqlite/adder.c sqlite/backup.c sqlite/batches.c sqlite/blocks.c sqlite/checkpoints.c sqlite/counts.c
		sqlite/database.c sqlite/depths.c sqlite/long_read.c sqlite/positions.c sqlite/profiles.c sqlite/readers.c
		sqlite/rollups.c sqlite/schema.c sqlite/series.c sqlite/sqlite_store.c sqlite/stacks.c sqlite/sums.c
		sqlite/sweep.c sqlite/sweep_profiles.c sqlite/sweep_unused.c sqlite/tallies.c sqlite/thinned.c
		sqlite/throws.c sqlite/writer.c
	USES fs_policy PkgConfig::sqlite3)
add_subdirectory(sql)
add_subdirectory(cluster)
