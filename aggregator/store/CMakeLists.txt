fs_library(store
	SOURCES filter.c lookup.c store.c
		sqlite/baselines.c sqlite/batches.c sqlite/counts.c sqlite/database.c sqlite/deaths.c sqlite/depths.c
		sqlite/footprints.c sqlite/hosts.c sqlite/last_minutes.c sqlite/occurrences.c sqlite/outbox.c
		sqlite/profiles.c sqlite/queue.c sqlite/room.c
		sqlite/regroup.c sqlite/reports.c sqlite/rollups.c sqlite/schema.c sqlite/signatures.c sqlite/silences.c
		sqlite/sqlite_store.c sqlite/stacks.c sqlite/standing.c sqlite/threads.c sqlite/throws.c
		sqlite/tokens.c
		sqlite/backup.c sqlite/sweep.c sqlite/sweep_crashes.c sqlite/sweep_profiles.c sqlite/sweep_unused.c
		sqlite/blocks.c sqlite/series.c sqlite/sums.c sqlite/tallies.c sqlite/thinned.c
		sqlite/checkpoints.c sqlite/writer.c
	USES fs_policy PkgConfig::sqlite3)
