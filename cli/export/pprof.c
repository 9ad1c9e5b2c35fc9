/* The few messages of pprof's profile.proto that we need are written directly, by their field numbers. */
#include <libdeflate.h>

#include "cli/export/export.h"
#include "common/base/text.h"

// clang-format off
enum { WIRE_VARINT = 0, WIRE_BYTES = 2 };
enum { PROFILE_SAMPLE_TYPE = 1, PROFILE_SAMPLE, PROFILE_MAPPING, PROFILE_LOCATION, PROFILE_FUNCTION,
       PROFILE_STRING, PROFILE_TIME = 9, PROFILE_DURATION, PROFILE_PERIOD_TYPE, PROFILE_PERIOD,
       PROFILE_COMMENT };
enum { VALUE_TYPE = 1, VALUE_UNIT };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES };
enum { MAPPING_ID = 1, MAPPING_FILE = 5, MAPPING_HAS_FUNCTIONS = 7, MAPPING_HAS_FILES, MAPPING_HAS_LINES,
       MAPPING_HAS_INLINED };
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_LINE = 4 };
enum { LINE_FUNCTION = 1 };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_FILE = 4 };
// clang-format on

enum {
	GZIP_LEVEL = 6
};

struct writer {
	struct fs_buffer profile, message, inner; /* the last two are being filled, each for the one before */
	struct fs_map strings, mappings;	  /* text to index, and module to ID */
};

static void fs_cleanup_writer(struct writer *writer)
{
	fs_buffer_fini(&writer->profile);
	fs_buffer_fini(&writer->message);
	fs_buffer_fini(&writer->inner);
	fs_map_fini(&writer->strings);
	fs_map_fini(&writer->mappings);
}

static void put_number(struct fs_buffer *out, unsigned field, uint64_t value)
{
	fs_buffer_put_varint(out, field << 3 | WIRE_VARINT);
	fs_buffer_put_varint(out, value);
}

static void put_bytes(struct fs_buffer *out, unsigned field, const void *data, size_t size)
{
	fs_buffer_put_varint(out, field << 3 | WIRE_BYTES);
	fs_buffer_put_varint(out, size);
	fs_buffer_append(out, data, size);
}

/* Leaves `from` empty. */
static void move_into(struct fs_buffer *out, unsigned field, struct fs_buffer *from)
{
	put_bytes(out, field, fs_buffer_text(from), from->size);
	out->failed |= from->failed;
	fs_buffer_truncate(from, 0);
}

/* Numbers the texts of a map from 0. */
static uint64_t number_of(struct writer *writer, struct fs_map *map, const char *text, bool *ret_added)
{
	uint64_t *number = fs_map_put(map, text, strlen(text) + 1, sizeof *number, ret_added);
	writer->profile.failed |= !number;
	if (number && *ret_added)
		*number = fs_map_count(map) - 1;
	return number ? *number : 0;
}

static uint64_t intern(struct writer *writer, const char *text)
{
	bool added = false;
	uint64_t index = number_of(writer, &writer->strings, text, &added);
	if (added)
		put_bytes(&writer->profile, PROFILE_STRING, text, strlen(text));
	return index;
}

static void put_value_type(struct writer *writer, unsigned field, const char *type, const char *unit)
{
	put_number(&writer->message, VALUE_TYPE, intern(writer, type));
	put_number(&writer->message, VALUE_UNIT, intern(writer, unit));
	move_into(&writer->profile, field, &writer->message);
}

/* Each claims to be fully named, lest pprof open a file of that name on the reader's machine. */
static uint64_t intern_mapping(struct writer *writer, const char *module)
{
	bool added = false;
	uint64_t id = number_of(writer, &writer->mappings, module, &added) + 1;
	if (!added)
		return id;
	put_number(&writer->message, MAPPING_ID, id);
	put_number(&writer->message, MAPPING_FILE, intern(writer, module));
	for (unsigned field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_INLINED; field++)
		put_number(&writer->message, field, true);
	move_into(&writer->profile, PROFILE_MAPPING, &writer->message);
	return id;
}

/* A function and its one location share an ID. With no system name, pprof leaves the name as it is. */
static void put_function(struct writer *writer, const struct fs_path_function *function, uint64_t id)
{
	uint64_t mapping = intern_mapping(writer, function->module);
	put_number(&writer->message, FUNCTION_ID, id);
	put_number(&writer->message, FUNCTION_NAME, intern(writer, function->name));
	put_number(&writer->message, FUNCTION_FILE, intern(writer, function->file));
	move_into(&writer->profile, PROFILE_FUNCTION, &writer->message);

	put_number(&writer->message, LOCATION_ID, id);
	put_number(&writer->message, LOCATION_MAPPING, mapping);
	put_number(&writer->inner, LINE_FUNCTION, id);
	move_into(&writer->message, LOCATION_LINE, &writer->inner);
	move_into(&writer->profile, PROFILE_LOCATION, &writer->message);
}

static void put_sample(struct writer *writer, const struct fs_path *path)
{
	for (size_t i = path->length; i--;)
		fs_buffer_put_varint(&writer->inner, (uint64_t)path->functions[i] + 1);
	move_into(&writer->message, SAMPLE_LOCATIONS, &writer->inner);
	fs_buffer_put_varint(&writer->inner, path->weights[FS_PATH_NEW].samples);
	fs_buffer_put_varint(&writer->inner, path->weights[FS_PATH_NEW].cpu_ns);
	move_into(&writer->message, SAMPLE_VALUES, &writer->inner);
	move_into(&writer->profile, PROFILE_SAMPLE, &writer->message);
}

static void put_comment(struct writer *writer, const char *text)
{
	FS_AUTO(buffer) struct fs_buffer escaped = { 0 };
	fs_text_escape(&escaped, text);
	writer->profile.failed |= escaped.failed;
	put_number(&writer->profile, PROFILE_COMMENT, intern(writer, fs_buffer_text(&escaped)));
}

static void put_header(struct writer *writer, const struct fs_paths *paths, const struct fs_caption *caption)
{
	struct fs_weight total = paths->totals[FS_PATH_NEW];
	intern(writer, "");
	/* The first mapping passes for the program, and a fleet has no one program. */
	intern_mapping(writer, "fleet");
	put_value_type(writer, PROFILE_SAMPLE_TYPE, "samples", "count");
	put_value_type(writer, PROFILE_SAMPLE_TYPE, "cpu", "nanoseconds");
	put_value_type(writer, PROFILE_PERIOD_TYPE, "cpu", "nanoseconds");
	put_number(&writer->profile, PROFILE_PERIOD, total.cpu_ns / FS_MAX(total.samples, 1));
	put_number(&writer->profile, PROFILE_TIME, (uint64_t)caption->since);
	put_number(&writer->profile, PROFILE_DURATION, (uint64_t)caption->until - (uint64_t)caption->since);
	put_comment(writer, caption->title);
	put_comment(writer, caption->sides[FS_PATH_NEW]);
}

static struct fs_error *gzip(const struct fs_buffer *plain, struct fs_buffer *out)
{
	struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(GZIP_LEVEL);
	FS_NEED(compressor);
	size_t start = out->size, bound = libdeflate_gzip_compress_bound(compressor, plain->size);
	uint8_t *room = fs_buffer_extend(out, bound);
	if (room)
		fs_buffer_truncate(out, start + libdeflate_gzip_compress(compressor, plain->data, plain->size,
									 room, bound));
	libdeflate_free_compressor(compressor);
	return fs_buffer_check(out);
}

struct fs_error *fs_pprof_write(const struct fs_paths *paths, const struct fs_caption *caption,
				struct fs_buffer *out)
{
	FS_AUTO(writer) struct writer writer = { 0 };
	put_header(&writer, paths, caption);
	for (size_t i = 0; i < paths->functions.count; i++)
		put_function(&writer, &paths->functions.items[i], i + 1);
	FS_ARRAY_EACH(path, &paths->paths)
		put_sample(&writer, path);
	return fs_buffer_check(&writer.profile) ?: gzip(&writer.profile, out);
}
