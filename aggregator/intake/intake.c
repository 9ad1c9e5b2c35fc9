#include "aggregator/intake/intake.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/statvfs.h>

#include "aggregator/intake/adopt.h"
#include "aggregator/intake/indexer.h"
#include "aggregator/sharing/locks.h"
#include "aggregator/sharing/mirror.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/text.h"

#define DISK_RESERVE (256 * FS_MIB)
#define ADOPTION_PATIENCE FS_HOUR

struct fs_error *fs_draft_file_open(const struct fs_intake *intake, struct fs_draft_file *out)
{
	static atomic_uint_fast64_t count;
	out->dir = intake->library->dir;
	snprintf(out->name, sizeof out->name, "%" PRIu64 FS_FILE_TEMPORARY_SUFFIX, (uint64_t)++count);
	out->fd = openat(out->dir, out->name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	return out->fd < 0 ? fs_error_os(errno, "create a file in the aggregator's data directory") : NULL;
}

void fs_cleanup_draft_file(struct fs_draft_file *file)
{
	if (file->fd >= 0)
		unlinkat(file->dir, file->name, 0);
	fs_cleanup_fd(&file->fd);
}

static struct fs_error *keep_draft(struct fs_draft_file *file, const struct fs_build *build,
				   enum fs_library_file kind)
{
	struct fs_file_name name = fs_library_name(build, kind);
	if (fsync(file->fd) < 0 || renameat(file->dir, file->name, file->dir, name.text) < 0 ||
	    fsync(file->dir) < 0)
		return fs_error_os(errno, "store the symbols");
	return NULL;
}

uint64_t fs_intake_room(const struct fs_intake *intake)
{
	struct statvfs disk;
	uint64_t available = fstatvfs(intake->library->dir, &disk) == 0 ? disk.f_bavail * disk.f_frsize : 0;
	return available > DISK_RESERVE ? available - DISK_RESERVE : 0;
}

/* A file on its way to being tables. */
struct conversion {
	struct fs_intake *intake;
	const struct fs_offer *offer;
	struct fs_draft_file tables;
	struct fs_tables_header header; /* `about` is the end so far */
};

static void fs_cleanup_conversion(struct conversion *conversion)
{
	fs_cleanup_draft_file(&conversion->tables);
}

static struct fs_error *run_step(struct conversion *conversion, enum fs_index_step step, int shared,
				 struct fs_index_result *ret)
{
	struct fs_intake *intake = conversion->intake;
	FS_LOCK(&intake->indexing);
	uint64_t room = fs_intake_room(intake);
	struct fs_index_job job = { step,
				    conversion->offer->file->fd,
				    shared,
				    conversion->tables.fd,
				    conversion->header.about,
				    intake->settings->memory_max,
				    FS_MIN(room, intake->settings->size_max),
				    intake->settings->timeout };
	return fs_index(&job, &intake->stopping, ret);
}

static struct fs_error *add_dwarf(struct conversion *conversion, const struct fs_build *needs)
{
	const struct fs_offer *offer = conversion->offer;
	int dir = conversion->intake->library->dir;
	struct fs_file_name name = fs_library_name(needs, FS_SHARED), id = fs_library_name(needs, FS_IN_USE);
	if (needs->size && offer->fetch_shared && faccessat(dir, name.text, F_OK, 0) < 0)
		offer->fetch_shared(offer->context, needs);
	FS_AUTO(fd) int shared = needs->size ? openat(dir, name.text, O_RDONLY | O_CLOEXEC) : -1;
	if (needs->size && shared < 0)
		return fs_error_remedy(
			fs_error_new(FS_GONE, "dwz has moved part of it to the file with the build ID %s",
				     id.text),
			"upload both files together");
	struct fs_index_result result;
	FS_TRY(run_step(conversion, FS_INDEX_DWARF, shared, &result));
	conversion->header.inlines = conversion->header.about;
	conversion->header.lines = result.lines;
	conversion->header.about = result.end;
	return NULL;
}

/* Names alone are worth having, so trouble with the DWARF is only noted. */
static struct fs_error *convert(struct conversion *conversion, const struct fs_build *build,
				struct fs_arena *arena)
{
	Fs__SymbolFile *about = conversion->offer->about;
	struct fs_index_result result;
	FS_TRY(fs_draft_file_open(conversion->intake, &conversion->tables));
	FS_TRY(run_step(conversion, FS_INDEX_SYMBOLS, -1, &result));
	if (memcmp(&result.build, build, sizeof *build) != 0)
		return fs_error_new(FS_MALFORMED, "it has another build ID than the one that it came under");
	about->functions = result.functions;
	about->is_shared = result.is_shared;
	conversion->header.functions = result.is_shared ? 0 : conversion->header.about;
	conversion->header.about = result.end;
	if (!result.has_dwarf)
		return NULL;
	FS_AUTO(error) struct fs_error *error = add_dwarf(conversion, &result.needs);
	if (error && conversion->intake->stopping)
		return fs_take(error);
	char text[FS_ERROR_TEXT_MAX];
	about->has_lines = !error;
	FS_NEED(about->note = error ? fs_text_clean(arena, fs_error_format(error, text), sizeof text) : "");
	return NULL;
}

/* With `adopting` held. From here on no other aggregator changes the library, and ours is current. */
static struct fs_error *begin_adopting(struct fs_intake *intake, struct fs_cluster_lock *out)
{
	return fs_cluster_lock(intake->store, FS_ADOPTION_LOCK, ADOPTION_PATIENCE, &intake->stopping, out)
		       ?: fs_mirror_catch_up(intake->library->mirror);
}

struct fs_error *fs_intake_take(struct fs_intake *intake, const struct fs_offer *offer,
				struct fs_arena *arena, Fs__UploadReply *reply)
{
	Fs__SymbolFile *about = offer->about, *earlier = NULL;
	struct fs_build build = fs_build_of(about->build_id.data, about->build_id.len);
	FS_AUTO(conversion)
	struct conversion conversion = { intake, offer, .tables.fd = -1,
					 .header.about = sizeof conversion.header };
	struct fs_mirror *mirror = intake->library->mirror;
	FS_TRY(fs_mirror_catch_up(mirror) ?: convert(&conversion, &build, arena));
	about->added_ns = fs_clock_wall();
	FS_TRY(fs_tables_finish(conversion.tables.fd, conversion.header, about));

	FS_LOCK(&intake->adopting);
	FS_AUTO(cluster_lock) struct fs_cluster_lock lock = { 0 };
	FS_TRY(begin_adopting(intake, &lock));
	FS_TRY(fs_library_describe(intake->library, &build, arena, &earlier));
	reply->was_known = earlier && earlier->has_lines && !about->has_lines;
	if (!reply->was_known) {
		if (about->is_shared)
			FS_TRY(keep_draft(offer->file, &build, FS_SHARED)
				       ?: fs_mirror_publish(mirror, &build, FS_SHARED));
		FS_TRY(keep_draft(&conversion.tables, &build, FS_STAGED)
			       ?: fs_mirror_publish(mirror, &build, FS_STAGED));
		FS_TRY(fs_adopt(intake, &build, reply));
		struct fs_file_name id = fs_library_name(&build, FS_IN_USE);
		fs_log(FS_LOG_INFO, "symbols_added", "%s for %s, by %s: %u crashes named, %u merged%s%s",
		       about->name, id.text, about->source, reply->crashes_named, reply->crashes_merged,
		       *about->note ? "; its DWARF is not used: " : "", about->note);
	}
	FS_TRY(fs_library_describe(intake->library, &build, arena, &reply->file));
	return reply->file ? NULL : fs_error_new(FS_OS, "the stored symbols cannot be read back");
}

struct fs_error *fs_intake_recover(struct fs_intake *intake)
{
	FS_AUTO(array) fs_builds staged = { 0 };
	FS_LOCK(&intake->adopting);
	FS_AUTO(cluster_lock) struct fs_cluster_lock lock = { 0 };
	FS_TRY(begin_adopting(intake, &lock) ?: fs_mirror_fetch_staged(intake->library->mirror));
	FS_TRY(fs_library_list(intake->library, FS_STAGED, &staged));
	FS_ARRAY_EACH(build, &staged)
		FS_TRY(fs_adopt(intake, build, &(Fs__UploadReply)FS__UPLOAD_REPLY__INIT));
	return NULL;
}
