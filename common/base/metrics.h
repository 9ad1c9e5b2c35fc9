/*
 * What a daemon counts of itself, for /metrics. A metric is declared in the file that feeds it, and is served
 * by every program that links that file. Thread-safe, and no call fails. docs/monitoring.md lists them all.
 *
 *	FS_COUNTER(refusals, "fleetstack_aggregator_refusals_total", "Calls past a limit.", "limit");
 *	fs_count(&refusals, 1, "message_size");
 */
#pragma once

#include "common/base/buffer.h"

enum {
	FS_METRIC_LABELS_MAX = 2,
	/* Of one metric. Further values of its labels are all counted as "other". */
	FS_METRIC_SERIES_MAX = 256,
};

enum fs_metric_kind {
	FS_METRIC_COUNTER,
	FS_METRIC_GAUGE,
	FS_METRIC_HISTOGRAM, /* of seconds */
};

struct fs_metric {
	enum fs_metric_kind kind;
	const char *name, *help;
	const char *labels[FS_METRIC_LABELS_MAX];

	struct fs_metric *next;
	struct fs_series *series;
};

/* Each takes a variable's name, the metric's, a sentence of help, and the names of its labels, if any. */
#define FS_COUNTER(variable, ...) FS_METRIC(variable, FS_METRIC_COUNTER, __VA_ARGS__)
#define FS_GAUGE(variable, ...) FS_METRIC(variable, FS_METRIC_GAUGE, __VA_ARGS__)
#define FS_HISTOGRAM(variable, ...) FS_METRIC(variable, FS_METRIC_HISTOGRAM, __VA_ARGS__)

#define FS_METRIC(variable, its_kind, its_name, its_help, ...)                                               \
	static struct fs_metric variable;                                                                    \
	__attribute__((constructor)) static void fs_enlist_##variable(void)                                  \
	{                                                                                                    \
		fs_metric_enlist(&(variable));                                                               \
	}                                                                                                    \
	static struct fs_metric variable = {                                                                 \
		.kind = (its_kind), .name = (its_name), .help = (its_help), .labels = { __VA_ARGS__ }        \
	}

/*
 * After the amount comes a value for each label. Values are copied, and must be the program's own words,
 * never a caller's. A metric without labels is served from the start, and else each series from its first
 * use: count 0 to have a rate see the first event.
 */
#define fs_count(metric, amount, ...) fs_metric_feed(metric, (double)(amount), FS_LABEL_VALUES(__VA_ARGS__))
/* Sets a gauge. */
#define fs_gauge fs_count
/* Adds to a histogram. */
#define fs_observe fs_count

#define FS_LABEL_VALUES(...) ((const char *const[FS_METRIC_LABELS_MAX]){ __VA_ARGS__ })

void fs_metric_enlist(struct fs_metric *metric);
void fs_metric_feed(struct fs_metric *metric, double amount, const char *const values[FS_METRIC_LABELS_MAX]);
/* Appends all metrics in Prometheus's text format, version 0.0.4. */
void fs_metrics_write(struct fs_buffer *out);
