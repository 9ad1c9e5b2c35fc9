/* Each host is measured against the median host, which one wild host cannot move. */
#include <math.h>

#include "aggregator/query/noise.h"
#include "aggregator/query/scan.h"
#include "common/base/text.h"
#include "proto/stacks.h"

/* Hosts are never quite alike, so enough samples would make every one an outlier. */
#define DIFFERENCE_MIN 0.05
/* Times the median distance from the median: where the hosts spread widely, none stands out. */
#define SPREADS_MIN 5

enum {
	SAMPLES_MIN = 100,
	HOSTS_MIN = 3,
};

/* One service on one host. */
struct member {
	const Fs__Host *host;
	const char *service;
	uint32_t number;
	struct fs_weight whole;
	struct fs_period period;
	const char *release;
	int64_t release_seen;
	Fs__Outlier *finding;
};

struct study {
	struct fs_scan scan;
	struct fs_map members;
	struct fs_grid raw, grid; /* members by function: before and after the alignment */
	struct fs_alignment alignment;
	FS_ARRAY(struct member *) judged; /* by service */
	size_t tests;
};

static void fs_cleanup_study(struct study *study)
{
	fs_scan_fini(&study->scan);
	fs_map_fini(&study->members);
	fs_grid_fini(&study->raw);
	fs_grid_fini(&study->grid);
	fs_alignment_fini(&study->alignment);
	fs_array_fini(&study->judged);
}

static struct fs_error *visit(void *context, const struct fs_profile_slice *slice)
{
	struct study *study = context;
	FS_AUTO(buffer) struct fs_buffer key = { 0 };
	fs_buffer_printf(&key, "%u %s", slice->host_number, slice->workload->service);
	bool added = false;
	struct member *member =
		key.failed ? NULL : fs_map_put(&study->members, key.data, key.size, sizeof *member, &added);
	FS_NEED(member);
	int64_t from = slice->first - fs_paces_get(study->scan.paces, slice->host);
	if (added)
		*member = (struct member){ slice->host, slice->workload->service,
					   (uint32_t)fs_map_count(&study->members), .period.from = from };
	member->period = (struct fs_period){ FS_MIN(member->period.from, from),
					     FS_MAX(member->period.to, slice->last) };
	if (slice->last >= member->release_seen) {
		member->release = slice->workload->release;
		member->release_seen = slice->last;
	}
	for (const struct fs_slice_row *row = slice->rows; row < slice->rows + slice->row_count; row++) {
		struct fs_weight weight = fs_slice_weight(slice, row);
		fs_weight_add(&member->whole, weight);
		if (fs_scan_passes(&study->scan, row->stack))
			FS_TRY(fs_grid_add(&study->raw, member->number,
					   study->scan.stacks.items[row->stack].self, weight));
	}
	return NULL;
}

static struct fs_error *align(struct study *study)
{
	uint32_t *aligned = NULL;
	FS_TRY(fs_alignment_note(&study->alignment, &study->scan.functions, FS_SIDES_BOTH));
	FS_TRY(fs_alignment_map(&study->alignment, &study->scan.functions, study->scan.query->arena,
				&aligned));
	FS_ARRAY_EACH(cell, &study->raw.cells)
		FS_TRY(fs_grid_add(&study->grid, cell->row, aligned[cell->column], cell->weight));
	fs_grid_fini(&study->raw);
	study->tests = study->grid.cells.count;
	return NULL;
}

struct reading {
	double value;
	struct member *member;
	struct fs_fraction fraction;
};

static int compare_readings(const void *a, const void *b)
{
	const struct reading *left = a, *right = b;
	return FS_COMPARE(left->value, right->value)
		       ?: strcmp(left->member->host->name, right->member->host->name);
}

/* The members of one service, with room for two lists of readings. */
struct peers {
	struct member **members;
	size_t count;
	struct reading *readings, *distances;
	double typical_cores;
};

static double cores_of(const struct member *member)
{
	return (double)member->whole.ns / (double)FS_MAX(member->period.to - member->period.from, 1);
}

/* A function that the host has more of names a cause; one that it has less of may only have been crowded out.
 */
static bool is_more_telling(double difference, const Fs__Outlier *finding)
{
	double known = finding ? finding->share - finding->typical_share : 0;
	return difference > 0 ? difference > known : known <= 0 && difference < known;
}

static struct fs_error *record(struct study *study, const struct peers *peers, uint32_t function,
			       const struct reading *own, const struct reading *typical)
{
	struct fs_arena *arena = study->scan.query->arena;
	struct member *member = own->member;
	Fs__Outlier *finding;
	FS_NEED(FS_MESSAGE_NEW(arena, finding, outlier) &&
		(finding->frame =
			 fs_frame_encode(arena, &study->alignment.functions.frames.items[function])));
	finding->host = member->host->name;
	finding->service = member->service;
	finding->release = member->release;
	finding->share = own->value;
	finding->typical_share = typical->value;
	finding->typical_host = typical->member->host->name;
	finding->samples = member->whole.samples;
	finding->cores = cores_of(member);
	finding->typical_cores = peers->typical_cores;
	finding->hosts = (uint32_t)peers->count;
	member->finding = finding;
	return NULL;
}

static struct fs_error *judge_function(struct study *study, const struct peers *peers, uint32_t function)
{
	struct reading *readings = peers->readings;
	size_t count = peers->count;
	for (size_t i = 0; i < count; i++) {
		const struct fs_grid_cell *cell =
			fs_grid_at(&study->grid, peers->members[i]->number, function);
		FS_NEED(cell);
		struct fs_fraction fraction = { cell->weight, peers->members[i]->whole };
		readings[i] = (struct reading){ fs_fraction_share(fraction), peers->members[i], fraction };
	}
	qsort(readings, count, sizeof *readings, compare_readings);
	for (size_t i = 0; i < count; i++) {
		peers->distances[i] = readings[i];
		peers->distances[i].value = fabs(readings[i].value - readings[count / 2].value);
	}
	qsort(peers->distances, count, sizeof *readings, compare_readings);
	double least = FS_MAX(DIFFERENCE_MIN, SPREADS_MIN * peers->distances[(count - 1) / 2].value);
	for (size_t i = 0; i < count; i++) {
		/* Of two medians the nearer, so that two equal camps have no outliers. */
		const struct reading *typical = &readings[i < count / 2 ? (count - 1) / 2 : count / 2];
		double difference = readings[i].value - typical->value;
		if (fabs(difference) >= least && is_more_telling(difference, readings[i].member->finding) &&
		    fs_beyond_noise(readings[i].fraction, typical->fraction, study->tests))
			FS_TRY(record(study, peers, function, &readings[i], typical));
	}
	return NULL;
}

static struct fs_error *judge_service(struct study *study, struct peers *peers, const struct fs_grid *large)
{
	struct fs_arena *arena = study->scan.query->arena;
	FS_NEED(FS_ARENA_NEW(arena, peers->readings, peers->count) &&
		FS_ARENA_NEW(arena, peers->distances, peers->count));
	FS_AUTO(map) struct fs_map numbers = { 0 };
	for (size_t i = 0; i < peers->count; i++) {
		peers->readings[i] =
			(struct reading){ cores_of(peers->members[i]), peers->members[i], { { 0 }, { 0 } } };
		FS_NEED(fs_map_put(&numbers, &peers->members[i]->number, sizeof(uint32_t), 0, NULL));
	}
	qsort(peers->readings, peers->count, sizeof *peers->readings, compare_readings);
	peers->typical_cores = peers->readings[(peers->count - 1) / 2].value;
	FS_AUTO(map) struct fs_map done = { 0 };
	FS_ARRAY_EACH(cell, &large->cells) {
		bool added = false;
		if (fs_map_get(&numbers, &cell->row, sizeof cell->row))
			FS_NEED(fs_map_put(&done, &cell->column, sizeof cell->column, 0, &added));
		if (added)
			FS_TRY(judge_function(study, peers, cell->column));
	}
	return NULL;
}

/* A function can make the difference only if it has that large a share somewhere. */
static struct fs_error *find_large(const struct study *study, struct fs_grid *out)
{
	uint64_t *wholes;
	FS_NEED(FS_ARENA_NEW(study->scan.query->arena, wholes, fs_map_count(&study->members) + 1));
	FS_MAP_EACH(struct member, member, &study->members)
		wholes[member->number] = member->whole.ns;
	FS_ARRAY_EACH(cell, &study->grid.cells)
		FS_NEED((double)cell->weight.ns < DIFFERENCE_MIN * (double)wholes[cell->row] ||
			fs_grid_at(out, cell->row, cell->column));
	return NULL;
}

static int compare_services(const void *a, const void *b)
{
	return strcmp((*(struct member *const *)a)->service, (*(struct member *const *)b)->service);
}

static struct fs_error *judge(struct study *study, Fs__OutliersReply *reply)
{
	FS_AUTO(grid) struct fs_grid large = { 0 };
	FS_TRY(align(study) ?: find_large(study, &large));
	FS_MAP_EACH(struct member, member, &study->members)
		FS_NEED(member->whole.samples < SAMPLES_MIN || fs_array_push(&study->judged, member));
	fs_array_sort(&study->judged, compare_services);
	for (size_t at = 0; at < study->judged.count;) {
		struct peers peers = { .members = &study->judged.items[at] };
		for (; at < study->judged.count &&
		       fs_equal(study->judged.items[at]->service, peers.members[0]->service);
		     at++)
			peers.count++;
		if (peers.count < HOSTS_MIN)
			continue;
		reply->judged += (uint32_t)peers.count;
		FS_TRY(judge_service(study, &peers, &large));
	}
	reply->unjudged = (uint32_t)fs_map_count(&study->members) - reply->judged;
	return NULL;
}

static int compare_findings(const void *a, const void *b)
{
	const Fs__Outlier *left = *(Fs__Outlier *const *)a, *right = *(Fs__Outlier *const *)b;
	int order = FS_COMPARE(fabs(right->share - right->typical_share),
			       fabs(left->share - left->typical_share));
	return order ?: strcmp(left->host, right->host) ?: strcmp(left->service, right->service);
}

struct fs_error *fs_query_outliers(struct fs_rpc_context *context, const void *request, void *reply_message)
{
	Fs__OutliersReply *reply = reply_message;
	struct fs_query query;
	FS_TRY(fs_query_start(context, request, &query));
	FS_AUTO(study)
	struct study study = { .scan = { .query = &query, .visit = visit, .context = &study } };
	FS_TRY(fs_scan_run(&study.scan) ?: judge(&study, reply));
	size_t count = 0;
	FS_NEED(FS_ARENA_NEW(query.arena, reply->outliers, study.judged.count));
	FS_ARRAY_EACH(member, &study.judged)
		if ((*member)->finding)
			reply->outliers[count++] = (*member)->finding;
	qsort(reply->outliers, count, sizeof(void *), compare_findings);
	reply->n_outliers = fs_query_limit(&query, count);
	reply->scope = query.scope;
	reply->coverage = study.scan.coverage;
	if (!count && !*query.scope->empty_reason)
		query.scope->empty_reason =
			reply->judged
				? "No host departs from the others of its service."
				: "No service has 3 hosts with 100 samples each, which it takes to tell an "
				  "outlier. Try a longer "
				  "--since, or compare two hosts: fleetstack diff --base host=A --new host=B";
	return NULL;
}
