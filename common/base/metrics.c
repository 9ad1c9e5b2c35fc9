#include "common/base/metrics.h"

#include <stdio.h>

enum {
	VALUE_SIZE = 48
};

static const double bounds[] = { 0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 30 };

struct fs_series {
	struct fs_series *next;
	char values[FS_METRIC_LABELS_MAX][VALUE_SIZE];
	double amount;
	uint64_t buckets[FS_COUNT(bounds) + 1]; /* each without those below it */
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct fs_metric *metrics; /* by name */

void fs_metric_enlist(struct fs_metric *metric)
{
	struct fs_metric **place = &metrics;
	while (*place && strcmp((*place)->name, metric->name) < 0)
		place = &(*place)->next;
	metric->next = *place;
	*place = metric;
}

/* Leaves nothing that the format would have to escape, so two series that differ are written differently. */
static void spell(char out[static VALUE_SIZE], const char *value)
{
	for (size_t i = 0; value && value[i] && i < VALUE_SIZE - 1; i++) {
		bool is_plain = value[i] >= ' ' && value[i] <= '~' && value[i] != '"' && value[i] != '\\';
		out[i] = (char)(is_plain ? value[i] : '_');
	}
}

/* NULL if there is no room for it. */
static struct fs_series *provide_series(struct fs_metric *metric, const char *const *values, size_t max)
{
	char key[FS_METRIC_LABELS_MAX][VALUE_SIZE] = { 0 };
	for (size_t i = 0; i < FS_METRIC_LABELS_MAX && metric->labels[i]; i++)
		spell(key[i], values[i]);
	struct fs_series **place = &metric->series;
	size_t count = 0;
	for (; *place; place = &(*place)->next, count++)
		if (memcmp((*place)->values, key, sizeof key) == 0)
			return *place;
	*place = count < max ? calloc(1, sizeof **place) : NULL;
	if (*place)
		memcpy((*place)->values, key, sizeof key);
	return *place;
}

void fs_metric_feed(struct fs_metric *metric, double amount, const char *const values[FS_METRIC_LABELS_MAX])
{
	FS_LOCK(&mutex);
	struct fs_series *series =
		provide_series(metric, values, FS_METRIC_SERIES_MAX - 1)
			?: provide_series(metric, FS_LABEL_VALUES("other", "other"), FS_METRIC_SERIES_MAX);
	if (!series)
		return;
	series->amount = metric->kind == FS_METRIC_GAUGE ? amount : series->amount + amount;
	size_t bucket = 0;
	while (bucket < FS_COUNT(bounds) && amount > bounds[bucket])
		bucket++;
	series->buckets[bucket]++;
}

/* `bound` may be NULL. */
static void write_line(struct fs_buffer *out, const struct fs_metric *metric, const struct fs_series *series,
		       const char *suffix, const char *bound, double amount)
{
	fs_buffer_printf(out, "%s%s", metric->name, suffix);
	size_t count = 0;
	for (; count < FS_METRIC_LABELS_MAX && metric->labels[count]; count++)
		fs_buffer_printf(out, "%c%s=\"%s\"", count ? ',' : '{', metric->labels[count],
				 series->values[count]);
	if (bound)
		fs_buffer_printf(out, "%cle=\"%s\"", count ? ',' : '{', bound);
	fs_buffer_printf(out, "%s %.15g\n", count || bound ? "}" : "", amount);
}

static void write_series(struct fs_buffer *out, const struct fs_metric *metric,
			 const struct fs_series *series)
{
	if (metric->kind != FS_METRIC_HISTOGRAM) {
		write_line(out, metric, series, "", NULL, series->amount);
		return;
	}
	uint64_t count = 0;
	for (size_t i = 0; i < FS_COUNT(series->buckets); i++) {
		char bound[16] = "+Inf";
		if (i < FS_COUNT(bounds))
			snprintf(bound, sizeof bound, "%g", bounds[i]);
		count += series->buckets[i];
		write_line(out, metric, series, "_bucket", bound, (double)count);
	}
	write_line(out, metric, series, "_sum", NULL, series->amount);
	write_line(out, metric, series, "_count", NULL, (double)count);
}

void fs_metrics_write(struct fs_buffer *out)
{
	static const char *const kinds[] = { "counter", "gauge", "histogram" };
	FS_LOCK(&mutex);
	for (const struct fs_metric *metric = metrics; metric; metric = metric->next) {
		fs_buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", metric->name, metric->help,
				 metric->name, kinds[metric->kind]);
		if (!metric->series && !metric->labels[0])
			write_series(out, metric, &(struct fs_series){ 0 });
		for (const struct fs_series *series = metric->series; series; series = series->next)
			write_series(out, metric, series);
	}
}
