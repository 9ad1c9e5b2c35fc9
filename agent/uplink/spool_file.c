#include "agent/uplink/spool_file.h"

#include "common/base/hash.h"
#include "common/base/text.h"
#include <inttypes.h>
#include <stdio.h>

#define MAGIC "FSSPOOL"

enum {
	VERSION = 1
};

/* The header has a checksum of its own, so that a torn file still tells what it held. */
struct header {
	char magic[7];
	uint8_t version;
	struct fs_tally tally;
	struct fs_hash body_checksum;
	uint8_t checksum[8];
};
_Static_assert(sizeof(struct header) == FS_SPOOL_HEADER_SIZE, "the layout is a stored format");

const char *fs_spool_file_name(char name[static FS_SPOOL_NAME_MAX], const Fs__Batch *batch, bool is_repeat)
{
	char run[33];
	const char *crash_suffix = is_repeat ? FS_REPEAT_SUFFIX : FS_CRASH_SUFFIX;
	snprintf(name, FS_SPOOL_NAME_MAX, "%019" PRId64 "-%s-%" PRIu64 "%s", batch->sealed->wall_ns,
		 fs_text_hex(run, batch->run.data, FS_MIN(batch->run.len, 16)), batch->sequence,
		 batch->n_crashes ? crash_suffix : FS_PROFILE_SUFFIX);
	return name;
}

struct fs_tally fs_tally_of(const Fs__Batch *batch)
{
	struct fs_tally tally = { .batches = batch->n_profiles || batch->n_crashes || batch->n_throws };
	for (size_t i = 0; i < batch->n_crashes; i++)
		tally.crashes += 1 + batch->crashes[i]->n_more_deaths;
	for (size_t i = 0; i < batch->n_profiles; i++)
		for (size_t j = 0; j < batch->profiles[i]->n_counts; j++)
			tally.samples += batch->profiles[i]->counts[j];
	const Fs__Dropped *dropped = batch->dropped;
	if (dropped)
		fs_tally_add(&tally,
			     &(struct fs_tally){ dropped->batches, dropped->samples, dropped->crashes });
	return tally;
}

void fs_tally_add(struct fs_tally *sum, const struct fs_tally *more)
{
	sum->batches += more->batches;
	sum->samples += more->samples;
	sum->crashes += more->crashes;
}

struct fs_error *fs_spool_file_encode(const Fs__Batch *batch, struct fs_buffer *out)
{
	struct header header = { .magic = MAGIC, .version = VERSION, .tally = fs_tally_of(batch) };
	FS_NEED(fs_buffer_extend(out, sizeof header));
	FS_TRY(fs_message_compress(&batch->base, out));
	header.body_checksum = fs_hash_bytes(out->data + sizeof header, out->size - sizeof header);
	struct fs_hash checksum = fs_hash_bytes(&header, offsetof(struct header, checksum));
	memcpy(header.checksum, &checksum, sizeof header.checksum);
	memcpy(out->data, &header, sizeof header);
	return NULL;
}

static bool is_whole(const struct header *header)
{
	struct fs_hash checksum = fs_hash_bytes(header, offsetof(struct header, checksum));
	return memcmp(header->checksum, &checksum, sizeof header->checksum) == 0;
}

static struct fs_error *read_header(const void *data, size_t size, struct header *ret)
{
	*ret = (struct header){ 0 };
	if (size)
		memcpy(ret, data, FS_MIN(size, sizeof *ret));
	bool ours = memcmp(ret->magic, MAGIC, sizeof ret->magic) == 0;
	if (ours && ret->version > VERSION)
		return fs_error_remedy(fs_error_new(FS_UNSUPPORTED,
						    "it has format %u, and this agent reads %d", ret->version,
						    VERSION),
				       "upgrade the agent");
	if (!ours || size < sizeof *ret || !is_whole(ret))
		return fs_error_new(FS_MALFORMED, "its header is damaged");
	return NULL;
}

struct fs_error *fs_spool_file_tally(const void *data, size_t size, struct fs_tally *ret)
{
	struct header header;
	FS_TRY(read_header(data, size, &header));
	*ret = header.tally;
	return NULL;
}

struct fs_error *fs_spool_file_decode(struct fs_arena *arena, const void *data, size_t size, Fs__Batch **ret)
{
	struct header header;
	FS_AUTO(error) struct fs_error *damage = read_header(data, size, &header);
	if (damage && (damage->code != FS_MALFORMED || size < sizeof header))
		return fs_take(damage);
	/* A damaged header may still vouch for the body: by its hash of that, or else by its own checksum. */
	const uint8_t *body = (const uint8_t *)data + sizeof header;
	struct fs_hash stated = header.body_checksum;
	header.body_checksum = fs_hash_bytes(body, size - sizeof header);
	if (!fs_hash_equal(&stated, &header.body_checksum) && !is_whole(&header))
		return fs_error_new(FS_MALFORMED, "it is cut short or damaged");
	return fs_message_decompress(arena, &fs__batch__descriptor, body, size - sizeof header, ret);
}
