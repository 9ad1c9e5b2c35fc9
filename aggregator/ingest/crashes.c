#include "aggregator/ingest/crashes.h"

#include "aggregator/symbols/crash.h"
#include "common/base/text.h"
#include "proto/stacks.h"

/* Far above what an agent sends, as a refusal loses the crash. */
enum {
	DEATHS_MAX = 1 << 16,
	LINES_MAX = 1024,
};

static struct fs_error *check(const Fs__Crash *crash)
{
	if (crash->n_registers > LINES_MAX || crash->n_stderr_lines > LINES_MAX || crash->n_notes > LINES_MAX)
		return fs_error_new(FS_MALFORMED, "a crash has over %d registers, lines or notes", LINES_MAX);
	bool valid = crash->n_more_deaths <= (crash->abridged ? DEATHS_MAX : 0);
	for (size_t i = 0; valid && i < crash->n_more_deaths; i++)
		valid = crash->more_deaths[i]->boot_ns >= 0;
	return valid ? NULL
		     : fs_error_new(FS_MALFORMED,
				    "further deaths need a time and an abridged crash, and are at most %d",
				    DEATHS_MAX);
}

static struct fs_delivered_death time_death(const struct fs_delivery *delivery, uint64_t id, int64_t boot_ns,
					    int64_t uptime_ns)
{
	int64_t before_sealing = FS_MAX(delivery->batch->sealed->boot_ns - boot_ns, 0);
	int64_t time = FS_MAX(delivery->time - before_sealing, 1);
	return (struct fs_delivered_death){ id, time, time - FS_MAX(uptime_ns, 0) };
}

static struct fs_error *list_deaths(struct fs_arena *arena, const Fs__Crash *crash,
				    const struct fs_delivery *delivery, struct fs_delivered_crash *out)
{
	Fs__Crash *report = fs_arena_copy(arena, crash, sizeof *crash);
	FS_NEED(report && FS_ARENA_NEW(arena, out->deaths, 1 + crash->n_more_deaths));
	report->n_more_deaths = 0;
	out->crash = report;
	out->deaths[out->death_count++] =
		time_death(delivery, crash->death_id, crash->boot_ns, crash->uptime_ns);
	for (size_t i = 0; i < crash->n_more_deaths; i++) {
		const Fs__Death *death = crash->more_deaths[i];
		out->deaths[out->death_count++] =
			time_death(delivery, death->id, death->boot_ns, death->uptime_ns);
	}
	return NULL;
}

/* NULL when memory runs out. */
static const char *last_words(struct fs_arena *arena, const Fs__Crash *crash)
{
	const Fs__Exception *exception = crash->exception;
	if (!exception || !*exception->type)
		return crash->message;
	const char *both = fs_arena_printf(arena, "%s%s%s", exception->type, *exception->message ? ": " : "",
					   exception->message);
	return both ? fs_text_clean(arena, both, FS_STRING_MAX) : NULL;
}

/* NULL when memory runs out. */
static const char *find_doubt(struct fs_arena *arena, const struct fs_frame *stripped)
{
	char id[2 * FS_BUILD_ID_MAX + 1];
	if (!stripped)
		return "";
	const char *remedy =
		stripped->build_id_size
			? fs_arena_printf(arena,
					  "To find out, run 'fleetstack symbols upload FILE' on the "
					  "unstripped file or the debug file with the build ID %s.",
					  fs_text_hex(id, stripped->build_id, stripped->build_id_size))
			: "It has no build ID, which 'fleetstack symbols upload FILE' needs: link it with "
			  "-Wl,--build-id.";
	return remedy ? fs_arena_printf(arena,
					"Its stack has code without names, so it may be a known crash in a "
					"new build of %s. %s",
					stripped->module, remedy)
		      : NULL;
}

struct fs_error *fs_crash_prepare(struct fs_arena *arena, const struct fs_skip_rules *rules,
				  struct fs_namer *namer, const Fs__Crash *crash,
				  const struct fs_delivery *delivery, struct fs_delivered_crash *ret)
{
	struct fs_fingerprint fingerprint;
	FS_TRY(check(crash));
	FS_TRY(fs_crash_fingerprint_named(namer, arena, rules, crash, &fingerprint));
	*ret = (struct fs_delivered_crash){ .fingerprint = fingerprint.hash,
					    .plain_fingerprints = fingerprint.plain_hashes,
					    .plain_count = fingerprint.plain_count,
					    .place_fingerprint = fingerprint.place_hash,
					    .rules_version = FS_RULES_VERSION,
					    .title = fingerprint.title };
	FS_TRY(list_deaths(arena, crash, delivery, ret));
	FS_TRY(fs_report_trail(&fingerprint.stack, &ret->trail));
	FS_TRY(fs_evidence_new(arena, delivery->batch->host->name, crash->workload, &fingerprint.stack,
			       fingerprint.guilty, &ret->evidence));
	FS_NEED((ret->evidence->message = last_words(arena, crash)) &&
		(ret->evidence->doubt = find_doubt(arena, fingerprint.stripped)));
	return NULL;
}
