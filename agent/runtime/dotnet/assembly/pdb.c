#include "agent/runtime/dotnet/assembly/pdb.h"

#include <libdeflate.h>

#include "agent/runtime/dotnet/assembly/private.h"
#include "common/base/file.h"
#include "common/base/text.h"

enum {
	DEBUG_ENTRIES_MAX = 16,
	DEBUG_PDB_ID = 2,
	DEBUG_EMBEDDED_PDB = 17,
	PORTABLE_MARK = 0x504d, /* tells the id of a portable PDB from that of a native one */
	EMBEDDED_MAX = 32 << 20,
	DEFLATE_RATIO_MAX = 1032,
	POINTS_SIZE_MAX = 4 << 20,
	SOURCE_PATH_MAX = 1024,
	LOCAL_HIDDEN = 1,
	LOCAL_ROWS_MAX = 1 << 14, /* of one method, with its scopes */
	LINE_MAX_VALID = 0x1fffffff,
};

struct fs_pdb {
	struct fs_memory bytes;
	int fd;
	uint8_t *inflated;
	struct fs_metadata metadata;
};

struct debug_entry {
	uint32_t flags, stamp;
	uint16_t major, minor;
	uint32_t kind, size, rva, offset;
};

struct pdb_id {
	uint8_t guid[16];
	uint32_t stamp;
};

/* Where a statement starts. */
struct point {
	uint64_t il_offset;
	int64_t line;
	uint32_t document;
};

static bool read_debug_entry(const struct fs_pe_image *image, unsigned index, struct debug_entry *ret)
{
	return index < DEBUG_ENTRIES_MAX &&
	       fs_slice_read(fs_pe_slice(image, image->debug), index * sizeof *ret, ret, sizeof *ret);
}

static struct fs_slice debug_data(const struct fs_pe_image *image, const struct debug_entry *entry)
{
	return fs_pe_slice(image, (struct fs_extent){ entry->rva, entry->size });
}

/* A precompiled assembly has a second id, for its machine code. */
static bool has_id(const struct fs_pe_image *image, const struct pdb_id *id)
{
	struct debug_entry entry;
	uint8_t guid[sizeof id->guid];
	for (unsigned i = 0; read_debug_entry(image, i, &entry); i++)
		if (entry.kind == DEBUG_PDB_ID && entry.minor == PORTABLE_MARK && entry.stamp == id->stamp &&
		    fs_slice_read(debug_data(image, &entry), strlen("RSDS"), guid, sizeof guid) &&
		    memcmp(guid, id->guid, sizeof guid) == 0)
			return true;
	return false;
}

/* Takes `pdb`, whose bytes are set. */
static struct fs_pdb *finish_opening(struct fs_pdb *pdb, uint32_t size, const struct fs_assembly *assembly)
{
	struct pdb_id id;
	if (fs_metadata_parse((struct fs_slice){ &pdb->bytes, 0, size }, &pdb->metadata) &&
	    fs_slice_read(pdb->metadata.pdb, 0, &id, sizeof id) && has_id(&assembly->image, &id))
		return pdb;
	fs_pdb_close(pdb);
	return NULL;
}

static bool read_file(const void *context, uint64_t offset, void *out, size_t size)
{
	return fs_read_at(*(const int *)context, out, size, offset);
}

struct fs_pdb *fs_pdb_open(struct fs_assembly *assembly, int fd)
{
	FS_AUTO(fd) int file = fd;
	struct stat status;
	if (fstat(file, &status) < 0 || !S_ISREG(status.st_mode) || status.st_size > UINT32_MAX)
		return NULL;
	struct fs_pdb *pdb = malloc(sizeof *pdb);
	if (!pdb)
		return NULL;
	*pdb = (struct fs_pdb){ .bytes = { .read = read_file, .context = &pdb->fd },
				.fd = fs_take_fd(&file) };
	return finish_opening(pdb, (uint32_t)status.st_size, assembly);
}

/* `data` is "MPDB", the inflated size, and the deflated bytes. */
static uint8_t *inflate_pdb(struct fs_slice data, uint32_t *ret_size)
{
	uint32_t header[2];
	if (!fs_slice_read(data, 0, header, sizeof header) || memcmp(header, "MPDB", 4) != 0 || !header[1] ||
	    header[1] > EMBEDDED_MAX || header[1] / DEFLATE_RATIO_MAX > data.size)
		return NULL;
	*ret_size = header[1];
	data = fs_slice_part(data, sizeof header, data.size - sizeof header);
	FS_AUTO(free) uint8_t *deflated = fs_slice_dup(data, EMBEDDED_MAX);
	FS_AUTO(free) uint8_t *inflated = deflated ? malloc(*ret_size) : NULL;
	struct libdeflate_decompressor *inflater = inflated ? libdeflate_alloc_decompressor() : NULL;
	bool whole = inflater && libdeflate_deflate_decompress(inflater, deflated, data.size, inflated,
							       *ret_size, NULL) == LIBDEFLATE_SUCCESS;
	libdeflate_free_decompressor(inflater);
	return whole ? fs_take(inflated) : NULL;
}

static struct fs_slice find_embedded(const struct fs_pe_image *image)
{
	struct debug_entry entry;
	for (unsigned i = 0; read_debug_entry(image, i, &entry); i++)
		if (entry.kind == DEBUG_EMBEDDED_PDB)
			return debug_data(image, &entry);
	return (struct fs_slice){ 0 };
}

struct fs_pdb *fs_pdb_open_embedded(struct fs_assembly *assembly)
{
	uint32_t size = 0;
	FS_AUTO(free) uint8_t *inflated = inflate_pdb(find_embedded(&assembly->image), &size);
	struct fs_pdb *pdb = inflated ? malloc(sizeof *pdb) : NULL;
	if (!pdb)
		return NULL;
	*pdb = (struct fs_pdb){ .bytes.stack = { .data = inflated, .size = size }, .fd = -1 };
	pdb->inflated = fs_take(inflated);
	return finish_opening(pdb, size, assembly);
}

void fs_pdb_close(struct fs_pdb *pdb)
{
	if (!pdb)
		return;
	fs_cleanup_fd(&pdb->fd);
	free(pdb->inflated);
	free(pdb);
}

/* Reads what follows a point's IL offset. False for a hidden point, which has no place in the source. */
static bool read_source_place(struct fs_cursor *cursor, bool is_first, int64_t *line)
{
	uint32_t lines = fs_cursor_packed(cursor), columns = fs_cursor_packed(cursor);
	if (!lines && !columns)
		return false;
	*line += is_first ? (int32_t)fs_cursor_packed(cursor) : fs_cursor_packed_signed(cursor);
	fs_cursor_packed(cursor); /* the column */
	return true;
}

/* The last visible point at or before `il_offset`; before them all, as in a state machine, the first. */
static bool find_point(struct fs_slice points, uint32_t document, uint32_t il_offset, struct point *ret)
{
	struct fs_cursor cursor = { .slice = points };
	fs_cursor_packed(&cursor); /* the signature of the locals */
	struct point point = { .document = document ? document : fs_cursor_packed(&cursor) };
	bool found = false;
	for (bool is_first = true; fs_cursor_has_more(&cursor); is_first = false) {
		uint32_t step = fs_cursor_packed(&cursor);
		if (!step && !is_first) {
			point.document = fs_cursor_packed(&cursor);
			continue;
		}
		point.il_offset += step;
		if (found && point.il_offset > il_offset)
			break;
		if (read_source_place(&cursor, !found, &point.line)) {
			*ret = point;
			found = true;
		}
	}
	return found && !cursor.failed && ret->line > 0 && ret->line <= LINE_MAX_VALID;
}

static bool put_blob(const struct fs_metadata *metadata, uint32_t index, struct fs_buffer *out)
{
	struct fs_slice blob;
	if (!fs_metadata_blob(metadata, index, &blob) || out->size + blob.size > 4 * SOURCE_PATH_MAX)
		return false;
	uint8_t *room = fs_buffer_extend(out, blob.size);
	return !blob.size || (room && fs_slice_read(blob, 0, room, blob.size));
}

/* A path is stored as a separator, and the blobs that it joins. */
static bool join_path(const struct fs_metadata *metadata, uint32_t document, struct fs_buffer *out)
{
	struct fs_row row;
	struct fs_cursor cursor = { 0 };
	if (!fs_metadata_row(metadata, FS_TABLE_DOCUMENT, document, &row) ||
	    !fs_metadata_blob(metadata, row.cells[FS_DOCUMENT_NAME], &cursor.slice) ||
	    cursor.slice.size > SOURCE_PATH_MAX)
		return false;
	const char separator[] = { (char)fs_cursor_byte(&cursor), '\0' };
	for (bool is_first = true; fs_cursor_has_more(&cursor); is_first = false) {
		fs_buffer_puts(out, is_first ? "" : separator);
		if (!put_blob(metadata, fs_cursor_packed(&cursor), out))
			return false;
	}
	return !cursor.failed && !out->failed;
}

static bool put_path(const struct fs_metadata *metadata, uint32_t document, struct fs_buffer *out)
{
	FS_AUTO(buffer) struct fs_buffer path = { 0 };
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	const char *clean = join_path(metadata, document, &path)
				    ? fs_text_clean(&arena, fs_buffer_text(&path), SOURCE_PATH_MAX)
				    : NULL;
	if (clean)
		fs_buffer_puts(out, clean);
	return clean && !out->failed;
}

bool fs_pdb_find_line(struct fs_pdb *pdb, uint32_t method_row, uint32_t il_offset, struct fs_buffer *file,
		      uint32_t *ret_line)
{
	struct fs_row row;
	struct fs_slice points;
	struct point point = { 0 };
	if (!fs_metadata_row(&pdb->metadata, FS_TABLE_METHOD_LINES, method_row, &row) ||
	    !fs_metadata_blob(&pdb->metadata, row.cells[FS_METHOD_LINES_POINTS], &points) ||
	    points.size > POINTS_SIZE_MAX ||
	    !find_point(points, row.cells[FS_METHOD_LINES_DOCUMENT], il_offset, &point) ||
	    !put_path(&pdb->metadata, point.document, file))
		return false;
	*ret_line = (uint32_t)point.line;
	return true;
}

/* A scope's locals end where those of the next begin. */
static bool find_local(const struct fs_metadata *metadata, uint32_t scope_row, uint32_t first, uint32_t slot,
		       unsigned *rows_left, char out[static FS_IDENTIFIER_MAX])
{
	struct fs_row next, local;
	uint32_t end = fs_metadata_row(metadata, FS_TABLE_SCOPE, scope_row + 1, &next)
			       ? next.cells[FS_SCOPE_FIRST_LOCAL]
			       : UINT32_MAX;
	for (uint32_t row = first;
	     row < end && *rows_left && fs_metadata_row(metadata, FS_TABLE_LOCAL, row, &local);
	     row++, --*rows_left)
		if (local.cells[FS_LOCAL_SLOT] == slot && !(local.cells[FS_LOCAL_FLAGS] & LOCAL_HIDDEN))
			return fs_metadata_string(metadata, local.cells[FS_LOCAL_NAME], out);
	return false;
}

bool fs_pdb_put_local(struct fs_pdb *pdb, uint32_t method_row, uint32_t il_offset, uint32_t slot,
		      struct fs_buffer *out)
{
	const struct fs_metadata *metadata = &pdb->metadata;
	char name[FS_IDENTIFIER_MAX];
	struct fs_row scope;
	uint32_t row = 0;
	if (!fs_metadata_search(metadata, FS_TABLE_SCOPE, FS_SCOPE_METHOD, method_row, &row))
		return false;
	for (unsigned left = LOCAL_ROWS_MAX; left && fs_metadata_row(metadata, FS_TABLE_SCOPE, row, &scope) &&
					     scope.cells[FS_SCOPE_METHOD] == method_row;
	     row++) {
		left--;
		if ((il_offset != FS_ANY_IL_OFFSET &&
		     il_offset - scope.cells[FS_SCOPE_START] >= scope.cells[FS_SCOPE_LENGTH]) ||
		    !find_local(metadata, row, scope.cells[FS_SCOPE_FIRST_LOCAL], slot, &left, name))
			continue;
		FS_AUTO(arena) struct fs_arena arena = { 0 };
		/* The compiler's own, such as a closure, are of use as what they are. */
		const char *clean = fs_text_clean(
			&arena, fs_starts_with(name, "CS$<>8__") ? "<closure>" : name, FS_IDENTIFIER_MAX);
		if (clean)
			fs_buffer_puts(out, clean);
		return clean;
	}
	return false;
}
