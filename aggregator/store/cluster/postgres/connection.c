#include "aggregator/store/cluster/postgres/connection.h"

#include <poll.h>
#include <stdarg.h>

#include "common/base/file.h"
#include "common/base/meter.h"
#include "common/base/text.h"

#define PASSWORD_MAX FS_KIB
/* How soon a query notices that its caller has gone. */
#define METER_INTERVAL (100 * FS_MILLISECOND)
#define REMEDY "check that PostgreSQL is up, and the aggregator's --postgres settings"

/* libpq's texts have several lines, and hints on those that are indented. */
static struct fs_error *failure(const char *what, const char *text)
{
	return fs_error_remedy(
		fs_error_new(FS_UNAVAILABLE, "PostgreSQL %s: %.*s", what, (int)strcspn(text, "\n"), text),
		REMEDY);
}

static struct fs_error *lose(struct fs_pg *pg)
{
	pg->is_broken = true;
	return failure("broke off", PQerrorMessage(pg->db.handle));
}

static struct fs_error *check_result(const struct fs_pg *pg, const PGresult *result)
{
	if (PQresultStatus(result) == PGRES_COMMAND_OK || PQresultStatus(result) == PGRES_TUPLES_OK)
		return NULL;
	const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE) ?: "";
	if (pg->db.deadline && fs_equal(state, "57014"))
		return fs_db_late();
	const char *text = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
	return text ? failure("failed", text) : failure("broke off", PQresultErrorMessage(result));
}

/* Lets libpq send and receive what it can, once there is something to do. */
static struct fs_error *turn(struct fs_pg *pg, int64_t until)
{
	PGconn *connection = pg->db.handle;
	int unsent = PQflush(connection);
	if (unsent < 0 || PQsocket(connection) < 0)
		return lose(pg);
	struct pollfd socket = { PQsocket(connection), unsent ? POLLIN | POLLOUT : POLLIN, 0 };
	return poll(&socket, 1, fs_poll_timeout(until)) > 0 && !PQconsumeInput(connection) ? lose(pg) : NULL;
}

static struct fs_error *await_result(struct fs_pg *pg, int64_t deadline)
{
	while (PQisBusy(pg->db.handle)) {
		int64_t now = fs_clock_boot();
		bool is_late = !fs_meter_check() || (pg->db.deadline && now > pg->db.deadline);
		pg->is_broken |= is_late || now > deadline;
		if (is_late)
			return fs_error_remedy(
				fs_error_new(FS_TIMEOUT, "the query ran past its deadline in PostgreSQL"),
				"narrow it with --since or --service, raise --timeout, or check on "
				"PostgreSQL");
		char waited[FS_TIME_TEXT_MAX];
		if (now > deadline)
			return failure("gave no answer in time", fs_format_duration(pg->patience, waited));
		FS_TRY(turn(pg, now + METER_INTERVAL));
	}
	return NULL;
}

struct fs_error *fs_pg_await(struct fs_pg *pg, int sent, PGresult **ret)
{
	if (!sent)
		return lose(pg);
	int64_t deadline = pg->db.deadline ? FS_NEVER : fs_clock_boot() + pg->patience;
	struct fs_error *error = NULL, *broken = NULL;
	PGresult *last = NULL;
	for (PGresult *next; !(broken = await_result(pg, deadline)) && (next = PQgetResult(pg->db.handle));
	     last = next) {
		PQclear(last);
		error = error ?: check_result(pg, next);
	}
	if (error)
		fs_error_free(broken); /* the server has said why it goes */
	error = error ?: broken;
	if (error || !ret)
		PQclear(last);
	else
		*ret = last;
	return error;
}

struct fs_error *fs_pg_script(struct fs_pg *pg, const char *format, ...)
{
	char *text = NULL;
	va_list arguments;
	va_start(arguments, format);
	int length = vasprintf(&text, format, arguments);
	va_end(arguments);
	FS_NEED(length >= 0);
	FS_AUTO(free) char *sql = text;
	return fs_pg_await(pg, PQsendQuery(pg->db.handle, sql), NULL);
}

struct fs_error *fs_pg_copy(struct fs_pg *pg, const char *table, const char *columns,
			    const struct fs_buffer *rows)
{
	PGconn *connection = pg->db.handle;
	FS_AUTO(buffer) struct fs_buffer sql = { 0 };
	fs_buffer_printf(&sql, "COPY %s (%s) FROM STDIN", table, columns);
	FS_TRY(fs_buffer_check(&sql));
	if (!PQsendQuery(connection, fs_buffer_text(&sql)))
		return lose(pg);
	FS_TRY(await_result(pg, fs_clock_boot() + pg->patience));
	PGresult *result = PQgetResult(connection);
	struct fs_error *error = PQresultStatus(result) == PGRES_COPY_IN ? NULL : check_result(pg, result);
	PQclear(result);
	pg->is_broken |= error != NULL;
	return error
		       ?: fs_pg_await(pg,
				      PQputCopyData(connection, fs_buffer_text(rows), (int)rows->size) > 0 &&
					      PQputCopyEnd(connection, NULL) > 0,
				      NULL);
}

struct fs_error *fs_pg_await_notice(struct fs_pg *pg, int64_t deadline)
{
	for (bool noticed = false;;) {
		for (PGnotify *notice; (notice = PQnotifies(pg->db.handle)); PQfreemem(notice))
			noticed = true;
		if (noticed || fs_clock_boot() >= deadline)
			return NULL;
		FS_TRY(turn(pg, deadline));
	}
}

/* A server that ends a connection says so first, and otherwise says nothing to an idle one. */
bool fs_pg_is_sound(const struct fs_pg *pg)
{
	struct pollfd socket = { PQsocket(pg->db.handle), POLLIN, 0 };
	return !pg->is_broken && PQtransactionStatus(pg->db.handle) == PQTRANS_IDLE &&
	       poll(&socket, 1, 0) == 0;
}

void fs_pg_close(struct fs_pg *pg)
{
	if (!pg)
		return;
	PQfinish(pg->db.handle);
	fs_map_fini(&pg->db.statements);
	free(pg);
}

static struct fs_error *read_password(const struct fs_postgres_settings *settings, struct fs_buffer *out)
{
	if (!settings->password_file)
		return NULL;
	struct fs_error *error = fs_file_read_text(settings->password_file, PASSWORD_MAX, out);
	if (error && error->code != FS_NOMEM) {
		error->code = FS_UNAVAILABLE;
		return fs_error_remedy(
			fs_error_wrap(error, "get PostgreSQL's password"),
			"give --postgres-password-file a file that the aggregator's user can read");
	}
	if (!error)
		fs_buffer_truncate(out, strcspn(fs_buffer_text(out), "\n"));
	return error;
}

/* libpq's own complaint is left out, as it may quote a password. */
struct fs_error *fs_pg_check_settings(const struct fs_postgres_settings *settings)
{
	PQconninfoOption *options = settings->url ? PQconninfoParse(settings->url, NULL) : NULL;
	if (!options)
		return fs_error_remedy(fs_error_new(FS_USAGE, "--postgres is no URL that libpq takes"),
				       "write it as postgresql://USER@HOST:PORT/DATABASE");
	PQconninfoFree(options);
	return NULL;
}

static void ignore_notice(void *context FS_UNUSED, const char *text FS_UNUSED)
{
}

/* A key that comes later wins. So the URL may change those before it, and none after it. */
static PGconn *dial(const struct fs_postgres_settings *settings, const char *password)
{
	const char *const pairs[][2] = {
		{ "fallback_application_name", "fleetstack-aggregator" },
		{ "connect_timeout", "5" },
		{ "keepalives_idle", "10" },
		{ "keepalives_interval", "5" },
		{ "tcp_user_timeout", "20000" },
		{ "target_session_attrs", "read-write" },
		{ "gssencmode", "disable" },
		{ "dbname", settings->url },
		{ "client_encoding", "UTF8" },
		{ "password", password },
		{ "sslrootcert", settings->tls_ca },
		{ "sslmode", settings->tls_ca ? "verify-full" : NULL },
	};
	const char *keys[FS_COUNT(pairs) + 1] = { 0 }, *values[FS_COUNT(pairs) + 1] = { 0 };
	for (size_t i = 0; i < FS_COUNT(pairs); i++) {
		keys[i] = pairs[i][0];
		values[i] = pairs[i][1];
	}
	return PQconnectdbParams(keys, values, true);
}

/*
 * An acknowledgement promises that a commit is on disk. The keepalives have the server free the locks of an
 * aggregator whose machine is gone. A parallel plan would not keep the order of a UNION ALL. A plan is made
 * once, and must still be good when a table that was empty has grown.
 */
static struct fs_error *set_up(struct fs_pg *pg)
{
	int64_t schema = 0;
	FS_TRY(fs_pg_script(
		pg, "SET lock_timeout = '20s'; SET jit = off; SET max_parallel_workers_per_gather = 0;"
		    " SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off;"
		    " SET default_transaction_isolation = 'read committed';"
		    " SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5;"
		    " SET tcp_keepalives_count = 3;"
		    " SELECT set_config('synchronous_commit', 'on', false)"
		    " WHERE current_setting('synchronous_commit') = 'off'"));
	FS_TRY(fs_db_integer(&pg->db, "SELECT oid::int8 FROM pg_namespace WHERE nspname = current_schema()",
			     NULL, &schema));
	pg->lock_space = (int32_t)(schema & INT32_MAX);
	return schema ? NULL
		      : fs_error_remedy(
				fs_error_new(FS_UNAVAILABLE, "PostgreSQL has no schema on the search path"),
				"create one that the aggregator's user owns");
}

struct fs_error *fs_pg_connect(const struct fs_postgres_settings *settings, struct fs_pg **ret)
{
	FS_AUTO(buffer) struct fs_buffer password = { 0 };
	FS_TRY(read_password(settings, &password));
	FS_AUTO(pg) struct fs_pg *pg = calloc(1, sizeof *pg);
	FS_NEED(pg);
	*pg = (struct fs_pg){ { .driver = &fs_pg_driver,
				.handle = dial(settings, fs_buffer_text(&password)) },
			      .patience = 5 * FS_SECOND };
	PGconn *connection = pg->db.handle;
	FS_NEED(connection);
	if (PQstatus(connection) != CONNECTION_OK || PQsetnonblocking(connection, true) < 0)
		return failure("cannot be reached", PQerrorMessage(connection));
	PQsetNoticeProcessor(connection, ignore_notice, NULL);
	const char *encoding = PQparameterStatus(connection, "server_encoding") ?: "";
	if (!fs_equal(encoding, "UTF8") && !fs_equal(encoding, "SQL_ASCII"))
		return fs_error_remedy(
			fs_error_new(FS_UNAVAILABLE, "PostgreSQL's database has the encoding %s", encoding),
			"create it with ENCODING 'UTF8'");
	FS_TRY(set_up(pg));
	pg->patience = FS_PG_PATIENCE;
	*ret = fs_take(pg);
	return NULL;
}
