/* One server of ClickHouse, over its HTTP interface. Thread-safe. */
#pragma once

#include "aggregator/store/cluster/clickhouse/wire.h"
#include "aggregator/store/settings.h"

/* A table of one column, sent with a statement that names it after IN. */
struct fs_ch_list {
	const char *name;
	const fs_ch_numbers *numbers;
};

/* All but `sql` may be zero. */
struct fs_ch_request {
	const char *sql;
	const char *settings;	      /* as in a URL: "&name=value" */
	const struct fs_buffer *rows; /* for an INSERT */
	struct fs_ch_list lists[3];   /* for a SELECT */
	bool needs_no_database;
	int64_t deadline;	  /* on the boot clock */
	struct fs_buffer *answer; /* in RowBinary; it is replaced */

	/* What a failure was. */
	bool is_unreachable;
	int code; /* ClickHouse's own; 0 if it gave none */
};

struct fs_ch_http;

/* Borrows both arguments, and does not connect yet. FS_USAGE: the URL is wrong. */
FS_MUST_CHECK struct fs_error *fs_ch_http_open(const struct fs_clickhouse_settings *settings, const char *url,
					       struct fs_ch_http **ret);
void fs_ch_http_close(struct fs_ch_http *http); /* accepts NULL */
/* The answer is whole, or there is an error that names the server. FS_TIMEOUT: the deadline has passed. */
FS_MUST_CHECK struct fs_error *fs_ch_http_send(struct fs_ch_http *http, struct fs_ch_request *request);
