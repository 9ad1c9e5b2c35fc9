fs_library(store
	SOURCES filter.c store.c
		sqlite/batches.c sqlite/counts.c sqlite/crashes.c sqlite/database.c sqlite/hosts.c sqlite/outbox.c
		sqlite/profiles.c sqlite/rollups.c sqlite/schema.c sqlite/sqlite_store.c sqlite/stacks.c
	USES fs_proto PkgConfig::sqlite3)
