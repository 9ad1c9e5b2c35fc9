fs_library(store
	SOURCES filter.c lookup.c store.c
		sqlite/backup.c sqlite/batches.c sqlite/blocks.c sqlite/counts.c sqlite/database.c sqlite/depths.c
		sqlite/profiles.c sqlite/rollups.c sqlite/schema.c sqlite/series.c sqlite/sqlite_store.c sqlite/stacks.c
		sqlite/sums.c sqlite/sweep.c sqlite/sweep_profiles.c sqlite/sweep_unused.c sqlite/tallies.c
		sqlite/checkpoints.c sqlite/thinned.c sqlite/throws.c sqlite/writer.c
	USES fs_policy PkgConfig::sqlite3)
add_subdirectory(sql)
add_subdirectory(cluster)
