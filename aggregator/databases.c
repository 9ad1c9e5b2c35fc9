#include "aggregator/databases.h"

#include <ctype.h>

#include "aggregator/alert/http.h"
#include "common/base/file.h"
#include "common/base/text.h"

#define SETTINGS struct fs_aggregator_settings

/* The value is never repeated, as it may hold a password. */
static struct fs_error *check_postgres(const char *url)
{
	if (fs_starts_with(url, "postgresql://") || fs_starts_with(url, "postgres://"))
		return NULL;
	return fs_error_remedy(fs_error_new(FS_USAGE, "that is not the URL of a database"),
			       "write postgresql://USER@HOST:PORT/DATABASE");
}

static struct fs_error *check_clickhouse(const char *url)
{
	FS_TRY(fs_http_check_url(url));
	if (!strpbrk(url, "@?#"))
		return NULL;
	return fs_error_remedy(fs_error_new(FS_USAGE, "the URL has a user or a query"),
			       "write http://HOST:PORT or https://HOST:PORT, and give --clickhouse-user and "
			       "--clickhouse-password-file");
}

static struct fs_error *check_identifier(const char *name)
{
	bool is_plain = !isdigit((unsigned char)*name) && strlen(name) <= 64;
	for (const char *at = name; *at; at++)
		is_plain &= isalnum((unsigned char)*at) || *at == '_';
	return is_plain ? NULL
			: fs_error_remedy(fs_error_new(FS_USAGE, "'%s' is not a plain name", name),
					  "use up to 64 letters, digits and _, with no digit first");
}

// clang-format off
const struct fs_option fs_database_options[] = {
	{ .name = "postgres", .arg = "URL", FS_OPTION_TEXT(SETTINGS, store.postgres.url), .check = check_postgres,
	  .help = "Keep crashes, alerts, hosts, tokens and symbols here, and not in the data directory: "
		  "postgresql://USER@HOST:PORT/DATABASE" },
	{ .name = "postgres-password-file", .arg = "FILE", FS_OPTION_TEXT(SETTINGS, store.postgres.password_file),
	  .help = "Has that user's password" },
	{ .name = "postgres-tls-ca", .arg = "FILE", FS_OPTION_TEXT(SETTINGS, store.postgres.tls_ca),
	  .help = "Require TLS, and a certificate for its host from an authority in this file" },
	{ .name = "clickhouse", .arg = "URL", FS_OPTION_LIST(SETTINGS, store.clickhouse.urls), .check = check_clickhouse,
	  .help = "Keep samples and exceptions here: http://HOST:PORT or https://HOST:PORT. Name every server" },
	{ .name = "clickhouse-cluster", .arg = "NAME", FS_OPTION_TEXT(SETTINGS, store.clickhouse.cluster),
	  .check = check_identifier, .preset = "fleetstack", .help = "Their cluster, as remote_servers names it" },
	{ .name = "clickhouse-database", .arg = "NAME", FS_OPTION_TEXT(SETTINGS, store.clickhouse.database),
	  .check = check_identifier, .preset = "fleetstack", .help = "The database, which is created if it is missing" },
	{ .name = "clickhouse-user", .arg = "NAME", FS_OPTION_TEXT(SETTINGS, store.clickhouse.user),
	  .help = "The user there" },
	{ .name = "clickhouse-password-file", .arg = "FILE", FS_OPTION_TEXT(SETTINGS, store.clickhouse.password_file),
	  .help = "Has that user's password" },
	{ .name = "clickhouse-tls-ca", .arg = "FILE", FS_OPTION_TEXT(SETTINGS, store.clickhouse.tls_ca),
	  .help = "For https://, trust the authorities in this file, and not the system's" },
	{ 0 },
};
// clang-format on

static struct fs_error *usage(const char *cause, const char *remedy)
{
	return fs_error_remedy(fs_error_new(FS_USAGE, "%s", cause), remedy);
}

static struct fs_error *check_files(const struct fs_store_settings *store)
{
	const char *const files[][2] = { { "postgres-password-file", store->postgres.password_file },
					 { "postgres-tls-ca", store->postgres.tls_ca },
					 { "clickhouse-password-file", store->clickhouse.password_file },
					 { "clickhouse-tls-ca", store->clickhouse.tls_ca } };
	for (size_t i = 0; i < FS_COUNT(files); i++) {
		FS_AUTO(buffer) struct fs_buffer text = { 0 };
		if (files[i][1] && !store->postgres.url)
			return fs_error_remedy(
				fs_error_new(FS_USAGE, "there is --%s but no database", files[i][0]),
				"add --postgres and --clickhouse");
		struct fs_error *error =
			files[i][1] ? fs_file_read_text(files[i][1], 4 * FS_MIB, &text) : NULL;
		if (error)
			return fs_error_remedy(fs_error_wrap(error, "--%s", files[i][0]),
					       "name a file that the aggregator's user can read");
	}
	return NULL;
}

struct fs_error *fs_databases_check(const struct fs_aggregator_settings *settings)
{
	const struct fs_store_settings *store = &settings->store;
	const struct fs_strings *urls = &store->clickhouse.urls;
	if (!store->postgres.url != !urls->count)
		return usage("a cluster needs both databases",
			     "give --postgres and --clickhouse, or neither");
	if (store->postgres.url && settings->backup)
		return usage("a cluster keeps nothing in the data directory that needs a backup",
			     "back up PostgreSQL and ClickHouse with their own tools, such as pg_dump");
	if (!store->postgres.url && settings->prints_audit)
		return usage(FS_AUDIT_COMMAND " is for a cluster",
			     "give the cluster's --config, or read audit.jsonl in the data directory");
	if (!store->postgres.url && settings->migrate)
		return usage("there is no cluster to migrate to", "give the cluster's --config");
	if (store->postgres.url && settings->retention.size_max)
		return usage("--store-max-size cannot bound a cluster's databases",
			     "remove it, and bound them with the --keep options");
	for (size_t i = 0; i < urls->count && store->clickhouse.tls_ca; i++)
		if (!fs_starts_with(urls->items[i], "https://"))
			return usage("there is --clickhouse-tls-ca, but a --clickhouse without TLS",
				     "start each with https://");
	return check_files(store);
}

struct fs_error *fs_databases_open(const struct fs_store_settings *settings, struct fs_store **ret)
{
	return fs_store_table[settings->postgres.url != NULL]->open(settings, ret);
}
