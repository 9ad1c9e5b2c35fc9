/*
 * Where a test's store lives. $FLEETSTACK_DATABASES may name the databases.conf of a trial cluster, as
 * tests/unit/on-cluster has it do. Each test then gets a schema and a database of its own there.
 */
#pragma once

#include "aggregator/store/cluster/postgres/connection.h"
#include "common/base/config.h"
#include "tests/unit/support.h"

/* Never freed, as the store of a test that has failed stays open. */
static struct fs_arena settings_arena;

static inline const char *databases_file(void)
{
	return getenv("FLEETSTACK_DATABASES");
}

/* One batch at a time costs ClickHouse a hundred times what it costs SQLite. */
#define SIZED(on_sqlite, on_cluster) (databases_file() ? (on_cluster) : (on_sqlite))

static inline void load_databases(struct fs_store_settings *settings)
{
#define KEY(key, kind, field)                                                                                \
	{                                                                                                    \
		.name = (key), .arg = "TEXT", FS_OPTION_##kind(struct fs_store_settings, field)              \
	}
	static const struct fs_option keys[] = {
		KEY("postgres", TEXT, postgres.url),
		KEY("postgres-password-file", TEXT, postgres.password_file),
		KEY("postgres-tls-ca", TEXT, postgres.tls_ca),
		KEY("clickhouse", LIST, clickhouse.urls),
		KEY("clickhouse-user", TEXT, clickhouse.user),
		KEY("clickhouse-password-file", TEXT, clickhouse.password_file),
		KEY("clickhouse-tls-ca", TEXT, clickhouse.tls_ca),
		{ 0 },
	};
#undef KEY
	struct fs_options options = { .settings = settings, .arena = &settings_arena };
	fs_options_add(&options, keys);
	assert_ok(fs_config_load(&options, databases_file()));
}

/* The same for every call within one test. */
static inline struct fs_store_settings store_settings(void)
{
	struct fs_store_settings settings = { .data_dir = scratch_dir };
	if (!databases_file())
		return settings;
	load_databases(&settings);
	struct fs_hash hash = fs_hash_bytes(scratch_dir, strlen(scratch_dir));
	const char *name =
		fs_arena_printf(&settings_arena, "test_%s", fs_text_hex((char[17]){ 0 }, &hash, 8));
	FS_AUTO(pg) struct fs_pg *pg = NULL;
	assert_ok(fs_pg_connect(&settings.postgres, &pg));
	assert_ok(fs_pg_script(pg, "CREATE SCHEMA IF NOT EXISTS %s", name));
	settings.postgres.url = fs_arena_printf(
		&settings_arena, "%s%coptions=-csearch_path%%3D%s&application_name=%s", settings.postgres.url,
		strchr(settings.postgres.url, '?') ? '&' : '?', name, name);
	settings.clickhouse.cluster = "fleetstack";
	settings.clickhouse.database = name;
	return settings;
}
