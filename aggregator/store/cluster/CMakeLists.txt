target_sources(fs_store PRIVATE
	cluster_store.c marks.c migration.c migration_tables.c peers.c placement.c profiles.c put.c upkeep.c watch.c
	postgres/connection.c postgres/dialect.c postgres/postgres.c postgres/schema.c postgres/statements.c)
target_link_libraries(fs_store PUBLIC PkgConfig::libpq)
add_subdirectory(clickhouse)
